// Files that hold several named arrays: .npz and HDF5.
#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "runtime/formats/array.hpp"
#include "runtime/formats/host_store.hpp"

namespace lockstep {

class Archive {
 public:
  virtual ~Archive() = default;

  // In the file's order. Each field of compound records is an array of its own, such as tracks/pt.
  const std::vector<std::string>& keys() const { return keys_; }
  // With those of strings of variable length, which are taken only by name, since most are remarks.
  const std::vector<std::string>& all_keys() const { return all_keys_; }
  // The key itself, or the keys directly below it. Refuses one that the file lacks.
  std::vector<std::string> expand(const std::string& key) const;
  // Takes one of all_keys().
  virtual Array open(const std::string& key) const = 0;
  virtual bool is_field(const std::string& /*key*/) const { return false; }

 protected:
  explicit Archive(const std::filesystem::path& path) : name_(path.string()) {}

  std::string name_;
  std::vector<std::string> keys_, all_keys_;
};

enum class FileKind { array, npz, hdf5, table };
FileKind kind_of_file(const std::filesystem::path& path);

// `store` must outlive the archive, but not its arrays.
std::unique_ptr<Archive> open_archive(const std::filesystem::path& path, HostStore& store);
std::unique_ptr<Archive> open_npz(const std::filesystem::path& path, HostStore& store);
std::unique_ptr<Archive> open_hdf5(const std::filesystem::path& path, HostStore& store);

// tracks/pt gives pt, and tracks/.
inline std::string leaf_of(const std::string& key) { return key.substr(key.rfind('/') + 1); }
inline std::string parent_of(const std::string& key) { return key.substr(0, key.rfind('/') + 1); }

}  // namespace lockstep

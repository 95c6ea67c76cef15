// Files that hold several named arrays: .npz, HDF5, and .npy files of records.
#pragma once

#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "runtime/formats/arrays/array.hpp"
#include "runtime/formats/bytes/host_store.hpp"

namespace lockstep {

// What an archive knows of an array without reading it. Each field of records is an array of its own.
struct ArchiveEntry {
  // What becomes of it among all the arrays of a file or a group.
  enum class Use {
    taken,
    by_name,     // left out, but can be named
    unreadable,  // left out, and refused if named
    broken,      // refused, since it may stand for features
  };
  std::string key;  // such as tracks/pt
  Use use = Use::taken;
  std::string remark{};   // unless it is taken: the rest of a sentence that starts with its name
  std::string records{};  // the key of the array or records that hold it; empty in a .npy file
  Shape records_shape{};
  Field field{};
  std::string original{};  // the key of the same values, if a link leads to them again
  bool is_column = false;  // of a table, and so known by its own name, whatever the table is called

  static ArchiveEntry of(const std::string& records, const Shape& records_shape, const Field& field);

  bool is_field() const { return !field.name.empty(); }
  bool is_readable() const { return use == Use::taken || use == Use::by_name; }
  Shape shape() const;
  const std::string& identity() const { return original.empty() ? key : original; }
  // Whether it is that array, or lies in that group or those records.
  bool is_within(const std::string& name) const;
};

class Archive {
 public:
  virtual ~Archive() = default;

  const std::string& name() const { return name_; }
  // In the file's order.
  const std::vector<ArchiveEntry>& entries() const { return entries_; }
  const std::vector<std::string>& all_keys() const { return all_keys_; }
  // Of those that are taken, each once.
  const std::vector<std::string>& keys() const { return keys_; }
  const ArchiveEntry& at(const std::string& key) const { return entries_[places_.at(key)]; }
  bool has(const std::string& key) const { return places_.contains(key); }
  bool is_field(const std::string& key) const { return at(key).is_field(); }

  // The array that `name` stands for, or those that are taken in its group or records. Refuses one that is not there.
  std::vector<std::string> expand(const std::string& name) const;
  // Refuses an array that cannot be read, with the reason.
  void check_readable(const std::string& key) const;
  // Fields of the same records are best opened in one call, which unpacks them together.
  std::vector<Array> open_all(const std::vector<std::string>& keys) const;
  Array open(const std::string& key) const { return open_all({key})[0]; }

  // Adds an array that `make` works out when it is opened. It takes the place of one with the same key.
  void add(const ArchiveEntry& entry, std::function<Array()> make);

 protected:
  Archive(const std::filesystem::path& path, std::vector<ArchiveEntry> entries, bool is_format_1);

  // The records that hold all those entries. It may leave out other fields, and then sets the offsets of `fields`.
  virtual Array open_records(const ArchiveEntry& first, std::vector<Field>& fields) const = 0;
  // The same for all entries that open_records can give at once.
  virtual std::string unit_of(const ArchiveEntry& entry) const { return entry.records; }
  // For messages.
  std::string name_of(const std::string& key) const;

 private:
  std::vector<std::string> keys_below(const std::string& group) const;
  std::vector<std::string> keys_of_field(const std::string& name, bool is_exact) const;

  std::string name_;
  std::vector<ArchiveEntry> entries_;
  std::map<std::string, size_t> places_;
  std::vector<std::string> keys_, all_keys_;
  std::map<std::string, std::function<Array()>> added_;
  bool is_format_1_;
};

// The built-in formats, which open_archive chooses among.
std::unique_ptr<Archive> open_records(const std::filesystem::path& path);
std::unique_ptr<Archive> open_npz(const std::filesystem::path& path, HostStore& store, bool is_format_1);
std::unique_ptr<Archive> open_hdf5(const std::filesystem::path& path, HostStore& store, bool is_format_1);
bool is_hdf5(const std::filesystem::path& path);

// tracks/pt gives pt, and tracks/.
inline std::string leaf_of(const std::string& key) { return key.substr(key.rfind('/') + 1); }
inline std::string parent_of(const std::string& key) { return key.substr(0, key.rfind('/') + 1); }
inline std::string key_in(const std::string& group, const std::string& name) {
  return group.empty() || name.empty() ? group + name : group + "/" + name;
}

}  // namespace lockstep

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>

#include "comm/world/world.hpp"
#include "kernels/system/files.hpp"

namespace lockstep {

// Room for what was parsed or unpacked from files, which the ranks of a host can share. It lies in files without
// names, so nothing is left behind however a job ends.
class HostStore {
 public:
  using Append = std::function<void(std::span<const std::byte>)>;
  struct Blob {
    std::shared_ptr<const std::byte> data;  // outlives the store
    size_t bytes;
    std::shared_ptr<std::FILE> file{};  // in which it starts at `offset`
    size_t offset = 0;
  };
  using Make = std::function<void(const Append&)>;

  // Collective. Runs `work`, which must not communicate, on every rank. Only the first rank of each host makes blobs:
  // the others give up at their first fetch, leave it their cores, and run `work` again once it is done.
  static void share(const World& world, const std::function<void(HostStore&)>& work);

  // The blob that `make` writes. `key` stands for all that it depends on, and `source` is named in messages.
  Blob fetch(const std::string& key, const std::string& source, const Make& make);

  // Whether memory holds that blob already, or still holds little with it. All ranks of a host get the same answer.
  bool is_best_in_memory(const std::string& key, size_t bytes) const;
  // As fetch(), but in scratch_folder(), and without `data` unless `is_mapped`. Empty if that has no room for `bytes`.
  std::optional<Blob> fetch_on_disk(const std::string& key, const std::string& source, size_t bytes, bool is_mapped,
                                    const Make& make);
  static std::string scratch_folder();

 private:
  struct Shelf {
    std::shared_ptr<std::FILE> file;
    std::map<std::string, std::pair<size_t, size_t>> extents;  // offset and size
    size_t end = 0;
    Blob window{};  // the latest mapping, which small blobs share, since a process may have only some 65,000

    void add(const std::string& key, const std::string& source, size_t most_bytes, const Make& make);
    Blob blob(const std::string& key, const std::string& source, bool is_mapped);
  };
  struct Shelves {
    Shelf own, borrowed;

    bool holds(const std::string& key) const { return own.extents.contains(key) || borrowed.extents.contains(key); }
    Shelf& holding(const std::string& key) { return own.extents.contains(key) ? own : borrowed; }
  };

  const std::string& token();
  std::string offer() const;
  void accept(const std::string& offered);

  Shelves memory_, disk_;
  std::string token_;
  bool must_wait_ = false;
};

}  // namespace lockstep

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>

#include "comm/world.hpp"
#include "kernels/core/files.hpp"

namespace lockstep {

// Memory for what was parsed or unpacked from files, which the ranks of a host can share. It lies in a file without
// a name, so nothing is left behind however a job ends.
class HostStore {
 public:
  using Append = std::function<void(std::span<const std::byte>)>;
  struct Blob {
    std::shared_ptr<const std::byte> data;  // outlives the store
    size_t bytes;
  };

  // Collective. Runs `work`, which must not communicate, on every rank. Only the first rank of each host makes blobs:
  // the others give up at their first fetch, leave it their cores, and run `work` again once it is done.
  static void share(const World& world, const std::function<void(HostStore&)>& work);

  // The blob that `make` writes. `key` stands for all that it depends on, and `source` is named in messages.
  Blob fetch(const std::string& key, const std::string& source, const std::function<void(const Append&)>& make);

 private:
  struct Shelf {
    File file;
    std::map<std::string, std::pair<size_t, size_t>> extents;  // offset and size
  };

  std::string offer() const;
  void accept(const std::string& offered);

  Shelf own_, borrowed_;
  std::string token_;
  size_t end_ = 0;
  bool must_wait_ = false;
};

}  // namespace lockstep

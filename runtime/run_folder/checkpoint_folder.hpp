#pragma once

#include <filesystem>
#include <optional>
#include <vector>

#include "runtime/formats/models/checkpoint.hpp"

namespace lockstep {

// The last few checkpoints of a run, named by their step.
class CheckpointFolder {
 public:
  static constexpr size_t kKept = 3;

  explicit CheckpointFolder(
      std::filesystem::path path, OwnerCheck check_owner = [] {})
      : path_(std::move(path)), check_owner_(std::move(check_owner)) {}

  static bool is_checkpoint_name(const std::filesystem::path& file);

  const std::filesystem::path& path() const { return path_; }
  // Newest first.
  std::vector<std::filesystem::path> files() const;
  // The newest that is whole. Warns of each damaged one that it passes, but never passes one that it cannot read.
  std::optional<Checkpoint> newest();
  // Makes the folder, and renames those damaged files, so that they do not count among the kept ones.
  void prepare();
  // Older ones are removed only once this one is on the disk.
  void add(int step, const Checkpoint& checkpoint) const;

 private:
  std::filesystem::path path_;
  OwnerCheck check_owner_;
  std::vector<std::filesystem::path> damaged_;
};

}  // namespace lockstep

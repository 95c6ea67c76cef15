#include "runtime/train/checkpoint_folder.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>

#include "comm/abort.hpp"
#include "kernels/core/error.hpp"
#include "kernels/core/files.hpp"

namespace lockstep {

namespace fs = std::filesystem;

std::vector<fs::path> CheckpointFolder::files() const {
  std::vector<fs::path> found;
  if (!fs::exists(path_)) return found;
  for (const fs::path& file : fs::directory_iterator(path_)) {
    if (file.filename().string().starts_with("step-") && file.extension() == ".safetensors") found.push_back(file);
  }
  std::ranges::sort(found, std::greater{});
  return found;
}

std::optional<Checkpoint> CheckpointFolder::newest() {
  for (const fs::path& file : files()) {
    try {
      return read_checkpoint(file);
    } catch (const DamagedCheckpoint& error) {
      print_warning(fmt::format("{}; looking for an earlier checkpoint", error.what()));
      damaged_.push_back(file);
    }
  }
  return std::nullopt;
}

void CheckpointFolder::prepare() {
  if (mkdir(path_.c_str(), 0777) != 0 && errno != EEXIST) cannot_write(path_);
  for (const fs::path& file : std::exchange(damaged_, {})) fs::rename(file, file.string() + ".damaged");
}

void CheckpointFolder::add(int step, const Checkpoint& checkpoint) const {
  write_checkpoint(path_ / fmt::format("step-{:010}.safetensors", step), checkpoint);
  for (std::vector<fs::path> all = files(); all.size() > kKept; all.pop_back()) fs::remove(all.back());
}

}  // namespace lockstep

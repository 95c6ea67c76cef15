#include "runtime/run_folder/checkpoint_folder.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>

#include "kernels/core/error.hpp"
#include "kernels/system/files.hpp"
#include "kernels/system/read_errors.hpp"
#include "kernels/system/warnings.hpp"

namespace lockstep {

namespace fs = std::filesystem;

bool CheckpointFolder::is_checkpoint_name(const fs::path& file) {
  return file.filename().string().starts_with("step-") && file.extension() == ".safetensors";
}

std::vector<fs::path> CheckpointFolder::files() const {
  std::vector<fs::path> found;
  if (!fs::exists(path_)) return found;
  for (const fs::path& file : fs::directory_iterator(path_)) {
    if (is_checkpoint_name(file)) found.push_back(file);
  }
  std::ranges::sort(found, std::greater{});
  return found;
}

std::optional<Checkpoint> CheckpointFolder::newest() {
  for (const fs::path& file : files()) {
    try {
      return read_checkpoint(file);
    } catch (const UnreadableFile&) {
      // A running job removes a checkpoint only after it has written a newer one. An open file stays readable.
      if (std::ranges::count(files(), file) > 0) throw;
      return newest();
    } catch (const DamagedCheckpoint& error) {
      warn(fmt::format("{}; looking for an earlier checkpoint", error.what()));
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
  // Files are removed through the open folder, since its name may pass to another run at any moment.
  const File folder(std::fopen(path_.c_str(), "re"));
  write_checkpoint({path_ / fmt::format("step-{:010}.safetensors", step), check_owner_}, checkpoint);
  std::vector<fs::path> all = files();
  check_owner_();
  for (; folder && all.size() > kKept; all.pop_back()) {
    if (unlinkat(fileno(folder.get()), all.back().filename().c_str(), 0) != 0 && errno != ENOENT)
      cannot_write(all.back());
  }
}

}  // namespace lockstep

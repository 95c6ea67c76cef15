#include "runtime/run_folder/run_folder.hpp"

#include <sys/file.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <thread>

#include "kernels/system/read_errors.hpp"
#include "kernels/system/warnings.hpp"

namespace lockstep {

namespace fs = std::filesystem;

namespace {

constexpr const char* kCheckpointFolder = "checkpoints";
constexpr std::array kOwnFiles{RunFolder::kJobFile,         RunFolder::kSavedModelFile, RunFolder::kWeightsFile,
                               RunFolder::kBestWeightsFile, RunFolder::kMetricsFile,    RunFolder::kReportFile,
                               RunFolder::kVocabularyFile,  RunFolder::kLockFile,       RunFolder::kChangesFile};

}  // namespace

std::vector<fs::path> RunFolder::files_in(const fs::path& folder) {
  std::vector<fs::path> files = CheckpointFolder(folder / kCheckpointFolder).files();
  for (const char* name : kOwnFiles) {
    if (type_of_file(folder / name) == fs::file_type::regular) files.push_back(folder / name);
  }
  return files;
}

fs::path RunFolder::that_would_own(const fs::path& file) {
  fs::path folder = file.parent_path();
  if (std::ranges::count(kOwnFiles, file.filename().string()) > 0) return folder;
  return folder.filename() == kCheckpointFolder && CheckpointFolder::is_checkpoint_name(file) ? folder.parent_path()
                                                                                              : fs::path();
}

fs::path RunFolder::of_fold(const fs::path& folder, int fold) { return folder / fmt::format("fold-{}", fold); }

bool RunFolder::has_folds(const fs::path& folder) {
  return type_of_file(of_fold(folder, 0)) == fs::file_type::directory;
}

RunFolder::RunFolder(fs::path path, std::string job_text)
    : path_(std::move(path)), job_text_(std::move(job_text)), checkpoints_(path_ / kCheckpointFolder, owner_check()) {
  std::error_code error;
  fs::create_directories(path_, error);
  if (is_transient(error.value())) cannot_write(path_, error.value());
  if (error) refuse("cannot make the run folder {}: {}", path_.string(), error.message());
  if (!fs::is_empty(path_) && !fs::exists(path_ / kLockFile) && checkpoints_.files().empty() && !has_same_job_file())
    refuse("{} is not empty; choose another run folder, or remove it", path_.string());
  lock();
}

// The lock ends with the process, however that ends. The file stays, and marks the folder as a run's.
void RunFolder::lock() {
  constexpr int kTries = 20;  // a job that was just killed takes a moment to let go
  File file(std::fopen((path_ / kLockFile).c_str(), "ae"));
  if (!file) cannot_write(path_ / kLockFile);
  for (int tries = 1; flock(fileno(file.get()), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK) {
      if (is_transient(errno)) cannot_write(path_ / kLockFile);
      // Some cluster file systems have no locks; that is no reason to refuse.
      warn(fmt::format("cannot lock {}: {}; see that no other job uses it", path_.string(), std::strerror(errno)));
      break;
    }
    if (tries == kTries) refuse("another job is writing to {}; choose another run folder", path_.string());
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  lock_ = std::move(file);
}

void RunFolder::check_is_still_ours() {
  const std::scoped_lock one_thread(lock_mutex_);
  if (is_same_file(path_ / kLockFile, lock_.get())) return;
  // Someone took the lock file alone for a leftover, and no other job has come since.
  if (metrics_ && metrics_->is_in_place() && type_of_file(path_ / kLockFile) == fs::file_type::not_found) return lock();
  refuse(
      "the run folder {} was removed or replaced while this job ran, so the job ends without writing there; start it "
      "again in a folder of its own",
      path_.string());
}

OwnerCheck RunFolder::owner_check() {
  return [this] { check_is_still_ours(); };
}

Destination RunFolder::destination(const char* name) { return {path_ / name, owner_check()}; }

bool RunFolder::describes_its_model() const {
  return fs::exists(path_ / kJobFile) || fs::exists(path_ / kSavedModelFile);
}

bool RunFolder::has_same_job_file() const {
  return !job_text_.empty() && fs::exists(path_ / kJobFile) && read_file(path_ / kJobFile) == job_text_;
}

void RunFolder::remove_drafts() {
  for (const fs::path& folder : {path_, checkpoints_.path()}) {
    if (!fs::exists(folder)) continue;
    for (const fs::path& file : fs::directory_iterator(folder)) {
      if (AtomicFile::is_draft(file)) fs::remove(file);
    }
  }
}

void RunFolder::begin(const Vocabulary* vocabulary, const RunState& state) {
  check_is_still_ours();
  fs::remove(path_ / kReportFile);
  checkpoints_.prepare();
  remove_drafts();
  if (!job_text_.empty() && !has_same_job_file()) write_file(destination(kJobFile), job_text_);
  if (vocabulary != nullptr && vocabulary->has_words()) write_file(destination(kVocabularyFile), vocabulary->listing());
  metrics_ = std::make_unique<MetricsLog>(destination(kMetricsFile), state.metrics_bytes, state.steps_done);
}

}  // namespace lockstep

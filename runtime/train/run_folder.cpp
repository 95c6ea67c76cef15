#include "runtime/train/run_folder.hpp"

#include <sys/file.h>

#include <cerrno>
#include <cstring>
#include <thread>

#include "comm/abort.hpp"
#include "kernels/core/error.hpp"

namespace lockstep {

namespace fs = std::filesystem;

RunFolder::RunFolder(fs::path path, std::string job_text)
    : path_(std::move(path)), job_text_(std::move(job_text)), checkpoints_(path_ / "checkpoints") {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) refuse("cannot make the run folder {}: {}", path_.string(), error.message());
  if (!fs::is_empty(path_) && !fs::exists(path_ / kLockFile) && checkpoints_.files().empty() && !has_same_job_file())
    refuse("{} is not empty; choose another run folder, or remove it", path_.string());
  lock();
}

// The lock ends with the process, however that ends. The file stays, and marks the folder as a run's.
void RunFolder::lock() {
  constexpr int kTries = 20;  // a job that was just killed takes a moment to let go
  lock_.reset(std::fopen((path_ / kLockFile).c_str(), "ae"));
  if (!lock_) cannot_write(path_ / kLockFile);
  for (int tries = 1; flock(fileno(lock_.get()), LOCK_EX | LOCK_NB) != 0; ++tries) {
    if (errno != EWOULDBLOCK) {
      // Some cluster file systems have no locks; that is no reason to refuse.
      print_warning(
          fmt::format("cannot lock {}: {}; see that no other job uses it", path_.string(), std::strerror(errno)));
      return;
    }
    if (tries == kTries) refuse("another job is writing to {}; choose another run folder", path_.string());
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
}

bool RunFolder::has_same_job_file() const {
  return !job_text_.empty() && fs::exists(path_ / kJobFile) && read_file(path_ / kJobFile) == job_text_;
}

void RunFolder::begin(const Vocabulary* vocabulary, const RunState& state) {
  fs::remove(path_ / kReportFile);
  checkpoints_.prepare();
  for (const fs::path& folder : {path_, checkpoints_.path()}) {
    for (const fs::path& file : fs::directory_iterator(folder)) {
      if (file.extension() == AtomicFile::kDraftExtension) fs::remove(file);
    }
  }
  if (!job_text_.empty() && !has_same_job_file()) write_file(path_ / kJobFile, job_text_);
  if (vocabulary != nullptr && vocabulary->has_words()) write_file(path_ / kVocabularyFile, vocabulary->listing());
  metrics_ = std::make_unique<MetricsLog>(path_ / kMetricsFile, state.metrics_bytes, state.steps_done);
}

}  // namespace lockstep

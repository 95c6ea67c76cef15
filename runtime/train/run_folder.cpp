#include "runtime/train/run_folder.hpp"

#include <sys/file.h>

#include <cerrno>
#include <cmath>
#include <cstring>

#include "kernels/core/error.hpp"

namespace lockstep {

namespace fs = std::filesystem;

RunFolder::RunFolder(fs::path path, std::string job_text) : path_(std::move(path)), job_text_(std::move(job_text)) {
  std::error_code error;
  fs::create_directories(path_, error);
  if (error) refuse("cannot make the run folder {}: {}", path_.string(), error.message());
  lock_.reset(std::fopen(path_.c_str(), "re"));
  if (!lock_) refuse("cannot open the run folder {}: {}", path_.string(), std::strerror(errno));
  // Some cluster file systems have no locks; that is no reason to refuse.
  if (flock(fileno(lock_.get()), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    refuse("another job is writing to {}; choose another run folder", path_.string());
  }
  if (fs::is_empty(path_)) return;
  if (job_text_.empty() || !fs::exists(path_ / kJobFile))
    refuse("{} is not empty; choose another run folder, or remove it", path_.string());
  if (read_file(path_ / kJobFile) != job_text_) {
    refuse("{} holds the run of a different job; choose another run folder, or remove it", path_.string());
  }
}

void RunFolder::begin(const Vocabulary* vocabulary) {
  if (!job_text_.empty()) write_file(path_ / kJobFile, job_text_);
  if (vocabulary != nullptr && vocabulary->has_words()) write_file(path_ / kVocabularyFile, vocabulary->listing());
  metrics_.reset(std::fopen((path_ / kMetricsFile).c_str(), "we"));
  if (!metrics_) refuse("cannot write {}: {}", (path_ / kMetricsFile).string(), std::strerror(errno));
}

void RunFolder::log(int step, int epoch, const std::vector<std::pair<std::string, double>>& values) {
  std::string line = fmt::format(R"({{"step": {}, "epoch": {})", step, epoch);
  for (const auto& [key, value] : values) {
    line +=
        fmt::format(R"(, "{}": {})", key, std::isfinite(value) ? fmt::format("{}", static_cast<float>(value)) : "null");
  }
  fmt::print(metrics_.get(), "{}}}\n", line);
}

void RunFolder::flush() {
  if (std::fflush(metrics_.get()) != 0)
    fail("cannot write {}: {}", (path_ / kMetricsFile).string(), std::strerror(errno));
}

void RunFolder::finish(const NamedTensors& weights) {
  write_safetensors(path_ / kWeightsFile, weights);
  flush();
}

}  // namespace lockstep

#include "runtime/train/metrics_log.hpp"

#include <unistd.h>

#include <cmath>

#include "comm/abort.hpp"
#include "kernels/core/error.hpp"

namespace lockstep {

MetricsLog::MetricsLog(std::filesystem::path path, int64_t bytes)
    : path_(std::move(path)), bytes_(bytes), file_(std::fopen(path_.c_str(), "ae")) {
  if (!file_) cannot_write(path_);
  if (std::cmp_less(std::filesystem::file_size(path_), bytes_)) {
    print_warning(fmt::format("{} is shorter than at the checkpoint, so it will lack some steps", path_.string()));
    bytes_ = static_cast<int64_t>(read_file(path_).rfind('\n') + 1);
  }
  if (ftruncate(fileno(file_.get()), bytes_) != 0) cannot_write(path_);
}

void MetricsLog::add(int step, int epoch, const NamedValues& values) {
  std::string line = fmt::format(R"({{"step": {}, "epoch": {})", step, epoch);
  for (const auto& [key, value] : values) {
    const auto number = static_cast<float>(value);
    line += fmt::format(R"(, "{}": {})", key, std::isfinite(number) ? fmt::format("{}", number) : "null");
  }
  line += "}\n";
  if (std::fputs(line.c_str(), file_.get()) == EOF) cannot_write(path_);
  bytes_ += std::ssize(line);
}

int64_t MetricsLog::flush() {
  if (std::fflush(file_.get()) != 0) cannot_write(path_);
  return bytes_;
}

void MetricsLog::sync() const {
  if (fsync(fileno(file_.get())) != 0) cannot_write(path_);
}

}  // namespace lockstep

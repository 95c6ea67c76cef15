#include "runtime/run_folder/metrics_log.hpp"

#include <unistd.h>

#include <cmath>

#include "kernels/core/error.hpp"
#include "kernels/system/warnings.hpp"

namespace lockstep {
namespace {

constexpr const char* kSpeed = "examples_per_s";

File open_to_append(const Destination& destination) {
  destination.check_owner();
  File file(std::fopen(destination.path.c_str(), "ae"));
  if (!file) cannot_write(destination.path);
  destination.check_owner();  // so the open file is ours, whatever becomes of its name
  return file;
}

}  // namespace

MetricsLog::MetricsLog(const Destination& destination, int64_t bytes, int steps_done)
    : path_(destination.path),
      bytes_(bytes),
      file_(open_to_append(destination)),
      events_(path_.parent_path(), steps_done) {
  if (std::cmp_less(std::filesystem::file_size(path_), bytes_)) {
    warn(fmt::format("{} is shorter than at the checkpoint, so it will lack some steps", path_.string()));
    bytes_ = static_cast<int64_t>(read_file(path_).rfind('\n') + 1);
  }
  if (ftruncate(fileno(file_.get()), bytes_) != 0) cannot_write(path_);
}

std::string MetricsLog::line_of(int step, int epoch, const NamedValues& values) {
  std::string line = fmt::format(R"({{"step": {}, "epoch": {})", step, epoch);
  for (const auto& [key, value] : values) {
    const auto number = static_cast<float>(value);
    line += fmt::format(R"(, "{}": {})", key, std::isfinite(number) ? fmt::format("{}", number) : "null");
  }
  return line + "}\n";
}

void MetricsLog::add(int step, int epoch, const NamedValues& values) {
  const std::string line = line_of(step, epoch, values);
  if (std::fputs(line.c_str(), file_.get()) == EOF) cannot_write(path_);
  bytes_ += std::ssize(line);
  events_.add(step, values);
}

void MetricsLog::add_speed(int step, double examples_per_s) {
  events_.add(step, {{kSpeed, examples_per_s}});
  speeds_.push_back({static_cast<double>(step), examples_per_s});
}

Curves MetricsLog::curves() {
  flush();
  Curves all = curves_in(read_file(path_));
  all[kSpeed] = speeds_;
  return all;
}

int64_t MetricsLog::flush() {
  if (std::fflush(file_.get()) != 0) cannot_write(path_);
  events_.flush();
  return bytes_;
}

void MetricsLog::sync() const {
  if (fsync(fileno(file_.get())) != 0) cannot_write(path_);
}

}  // namespace lockstep

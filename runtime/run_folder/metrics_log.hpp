#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "kernels/system/files.hpp"
#include "runtime/formats/models/event_file.hpp"
#include "runtime/results/curves.hpp"

namespace lockstep {

// metrics.jsonl, and the same as TensorBoard events
class MetricsLog {
 public:
  // Keeps the first `bytes` of the file: the lines up to the checkpoint from which the run goes on.
  MetricsLog(const Destination& destination, int64_t bytes, int steps_done);

  // `step` and `epoch` count from 1.
  void add(int step, int epoch, const NamedValues& values);
  static std::string line_of(int step, int epoch, const NamedValues& values);
  // Stays out of metrics.jsonl, which is the same for every run of a job.
  void add_speed(int step, double examples_per_s);
  // All of the file, and the speeds since this object was made.
  Curves curves();
  // Returns the file's length.
  int64_t flush();
  // Puts what was flushed on the disk. Any thread may call it.
  void sync() const;
  // Whether the file still has its name. Any thread may call it.
  bool is_in_place() const { return is_same_file(path_, file_.get()); }

 private:
  std::filesystem::path path_;
  int64_t bytes_;
  File file_;
  EventFile events_;
  std::vector<Reading> speeds_;
};

}  // namespace lockstep

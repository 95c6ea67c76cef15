#pragma once

#include <cstdint>
#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "kernels/core/files.hpp"

namespace lockstep {

using NamedValues = std::vector<std::pair<std::string, double>>;

// metrics.jsonl
class MetricsLog {
 public:
  // Keeps the first `bytes` of the file: the lines up to the checkpoint from which the run goes on.
  MetricsLog(std::filesystem::path path, int64_t bytes);

  // `step` and `epoch` count from 1.
  void add(int step, int epoch, const NamedValues& values);
  // Returns the file's length.
  int64_t flush();
  // Puts what was flushed on the disk. Any thread may call it.
  void sync() const;

 private:
  std::filesystem::path path_;
  int64_t bytes_;
  File file_;
};

}  // namespace lockstep

#pragma once

#include <filesystem>
#include <string>
#include <utility>
#include <vector>

#include "kernels/core/files.hpp"
#include "runtime/data/corpus.hpp"
#include "runtime/formats/safetensors.hpp"

namespace lockstep {

// The folder that one job writes, locked against any other for as long as this object lives.
class RunFolder {
 public:
  static constexpr const char* kJobFile = "job.yaml";
  static constexpr const char* kWeightsFile = "model.safetensors";
  static constexpr const char* kMetricsFile = "metrics.jsonl";
  static constexpr const char* kVocabularyFile = "vocabulary.txt";

  // Refuses a folder that holds anything but a run of the job `job_text`. Writes nothing into it yet.
  RunFolder(std::filesystem::path path, std::string job_text);

  bool is_finished() const { return std::filesystem::exists(path_ / kWeightsFile); }

  void begin(const Vocabulary* vocabulary);
  // One line of metrics.jsonl. `step` and `epoch` count from 1.
  void log(int step, int epoch, const std::vector<std::pair<std::string, double>>& values);
  void flush();
  void finish(const NamedTensors& weights);

 private:
  std::filesystem::path path_;
  std::string job_text_;
  File lock_, metrics_;
};

}  // namespace lockstep

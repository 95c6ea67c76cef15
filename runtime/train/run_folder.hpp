#pragma once

#include <filesystem>
#include <memory>
#include <string>

#include "runtime/data/corpus.hpp"
#include "runtime/train/checkpoint_folder.hpp"
#include "runtime/train/metrics_log.hpp"
#include "runtime/train/run_state.hpp"

namespace lockstep {

// The folder that one job writes, locked against any other for as long as this object lives.
class RunFolder {
 public:
  static constexpr const char* kJobFile = "job.yaml";
  static constexpr const char* kWeightsFile = "model.safetensors";
  static constexpr const char* kBestWeightsFile = "best.safetensors";
  static constexpr const char* kMetricsFile = "metrics.jsonl";
  static constexpr const char* kReportFile = "report.html";
  static constexpr const char* kVocabularyFile = "vocabulary.txt";
  static constexpr const char* kLockFile = "lockstep.lock";

  // Refuses a folder that holds anything but a run. Writes only the lock file yet.
  RunFolder(std::filesystem::path path, std::string job_text);

  const std::filesystem::path& path() const { return path_; }
  bool has_weights() const { return std::filesystem::exists(path_ / kWeightsFile); }
  bool has_report() const { return std::filesystem::exists(path_ / kReportFile); }
  bool has_same_job_file() const;
  CheckpointFolder& checkpoints() { return checkpoints_; }

  // Clears away what a killed job left, and keeps the metrics up to the checkpoint of `state`.
  void begin(const Vocabulary* vocabulary, const RunState& state);
  // After begin().
  MetricsLog& metrics() { return *metrics_; }

 private:
  void lock();

  std::filesystem::path path_;
  std::string job_text_;
  File lock_;
  CheckpointFolder checkpoints_;
  std::unique_ptr<MetricsLog> metrics_;
};

}  // namespace lockstep

#pragma once

#include <filesystem>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "runtime/data/text/corpus.hpp"
#include "runtime/run_folder/checkpoint_folder.hpp"
#include "runtime/run_folder/metrics_log.hpp"
#include "runtime/run_folder/run_state.hpp"

namespace lockstep {

// The folder that one job writes, locked against any other for as long as this object lives.
class RunFolder {
 public:
  static constexpr const char* kJobFile = "job.yaml";
  static constexpr const char* kSavedModelFile = "lockstep_model.json";  // of a model or loss that a program has made
  static constexpr const char* kWeightsFile = "model.safetensors";
  static constexpr const char* kBestWeightsFile = "best.safetensors";
  static constexpr const char* kMetricsFile = "metrics.jsonl";
  static constexpr const char* kChangesFile = "changes.jsonl";
  static constexpr const char* kReportFile = "report.html";
  static constexpr const char* kVocabularyFile = "vocabulary.txt";
  static constexpr const char* kLockFile = "lockstep.lock";

  // Those in `folder` that a run there would replace or remove.
  static std::vector<std::filesystem::path> files_in(const std::filesystem::path& folder);
  // The folder whose run would have `file` as one of its own, going by names alone; else empty.
  static std::filesystem::path that_would_own(const std::filesystem::path& file);

  // A job with folds has a run for each of them inside its folder.
  static std::filesystem::path of_fold(const std::filesystem::path& folder, int fold);
  static bool has_folds(const std::filesystem::path& folder);

  // Refuses a folder that holds anything but a run. Writes only the lock file yet.
  RunFolder(std::filesystem::path path, std::string job_text);

  const std::filesystem::path& path() const { return path_; }
  bool has_weights() const { return std::filesystem::exists(path_ / kWeightsFile); }
  bool has_report() const { return std::filesystem::exists(path_ / kReportFile); }
  bool describes_its_model() const;
  bool has_same_job_file() const;
  CheckpointFolder& checkpoints() { return checkpoints_; }

  // Refuses to go on if the folder was removed or replaced, since its name may be a newer run's by now. Any thread
  // may call it.
  void check_is_still_ours();
  // For a file that must appear in this very folder or not at all.
  Destination destination(const char* name);

  // Clears away what a killed job left.
  void remove_drafts();
  // Does that too, and keeps the metrics up to the checkpoint of `state`.
  void begin(const Vocabulary* vocabulary, const RunState& state);
  // After begin().
  MetricsLog& metrics() { return *metrics_; }

 private:
  void lock();
  OwnerCheck owner_check();

  std::filesystem::path path_;
  std::string job_text_;
  std::mutex lock_mutex_;
  File lock_;
  CheckpointFolder checkpoints_;
  std::unique_ptr<MetricsLog> metrics_;
};

}  // namespace lockstep

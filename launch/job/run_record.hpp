// What a run's job.yaml or saved model says of the data that its weights know, for a job that resumes it or starts from
// it.
#pragma once

#include <filesystem>
#include <map>
#include <optional>

#include "launch/job/yaml/data_keys.hpp"

namespace lockstep {

struct RunRecord {
  std::filesystem::path folder;
  Schema schema;
  Shape example_shape;
  std::map<std::string, std::string> losses;  // their names, by head
  std::string tokens;                         // for a text: bytes or words
  bool keeps_best = false;

  // Empty for a folder without a job that training has filled in.
  static std::optional<RunRecord> of(const std::filesystem::path& folder);
  // The same, from the job file alone. A job that resumes the run needs what only that has.
  static std::optional<RunRecord> of_job_file(const std::filesystem::path& folder);
  // Of the run that those weights belong to.
  static std::optional<RunRecord> around(const std::filesystem::path& weights);

  // The schema that a job starts with if it takes over the run's weights. What `data` says itself goes first. Unless
  // the job `resumes` the run, nothing is known of an input or a head whose end of the model is in train.fresh.
  Schema bequeath(DataKeys& data, const Job& job, bool resumes) const;
};

// Whether the run's model or loss is a program's own. Its saved model then goes before any job file.
bool is_saved_run(const std::filesystem::path& folder);

// `choice` is best, last, or empty for the run's result. Returns the weights' path and that word.
std::pair<std::filesystem::path, std::string> choose_weights(const std::filesystem::path& run, bool keeps_best,
                                                             const std::string& choice);

// Refuses weights for a text whose tokens they cannot know. `origin` is the run that they belong to, if any.
void check_knows_text(const Job& job, const std::optional<RunRecord>& origin);

}  // namespace lockstep

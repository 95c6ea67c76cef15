// A run, and the data that its model is given.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "comm/rank.hpp"
#include "launch/job/yaml/data_keys.hpp"

namespace lockstep {

// Collective. Gives `work`, which must not communicate, a reader for the host, and prints the reader's notes once.
void with_reader(const World& world, const ReadOptions& options, const Schema& schema,
                 const std::function<void(DataReader&)>& work);

// What a run folder says of its model. The job has no data, and starts from the trained weights.
struct TrainedModel {
  Job job;
  Shape example_shape;  // of an input without a name; the schema has those of the others
  DataKeys data;
  std::filesystem::path folder;
  std::string weights;  // which they are: best, last or a path
  // The model of each fold, if the run has folds. `job` then only tells how data is read.
  std::vector<Job> folds{};

  // Refuses input that the model was not trained for.
  void check_input(const DataSet& set) const;
  // Collective. Published weights may not name their classes. Those `found` in `set` stand in, if they are all there.
  void adopt_classes(const Rank& rank, const DataSet& set, const Names& found);
  // The job's test set, or else its validation set, and its name. With folds, all of the training files.
  std::pair<DataSet, std::string> open_held_set(DataReader& reader) const;
  // The examples that the run was trained on.
  DataSet open_training_set(DataReader& reader) const;
};
// `weights` is best, last or a file. By default they are the best ones of a job with early_stop, and else the last.
// A `watchdog` is given the run's timeout.
TrainedModel read_run(const std::filesystem::path& folder, const std::vector<std::string>& overrides = {},
                      const std::string& weights = "", Watchdog* watchdog = nullptr);
// The same for a run that has folds, which read_run() refuses.
TrainedModel read_folds(const std::filesystem::path& folder, const std::vector<std::string>& overrides = {},
                        const std::string& weights = "", Watchdog* watchdog = nullptr);

}  // namespace lockstep

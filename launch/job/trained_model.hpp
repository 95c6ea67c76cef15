// A finished run, and the data that its model is given.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "launch/job/data_keys.hpp"

namespace lockstep {

// Collective. Gives `work`, which must not communicate, a reader for the host, and prints the reader's notes once.
void with_reader(const World& world, const ReadOptions& options, const Schema& schema,
                 const std::function<void(DataReader&)>& work);

// What a run folder says of its model. The job has no data, and starts from the trained weights.
struct TrainedModel {
  Job job;
  Shape example_shape;
  DataKeys data;

  // Refuses input that the model was not trained for.
  void check_input(const Column& input) const;
  // The job's test set, or else its validation set, and its name.
  std::pair<DataSet, std::string> open_held_set(DataReader& reader) const;
};
TrainedModel read_run(const std::filesystem::path& folder, const std::vector<std::string>& overrides = {});

}  // namespace lockstep

#include <fmt/format.h>

#include <algorithm>
#include <map>

#include "kernels/core/error.hpp"
#include "launch/cli/runs/run_inputs.hpp"
#include "launch/console/stop_signals.hpp"
#include "runtime/folds/out_of_fold.hpp"
#include "runtime/formats/words/numbers.hpp"

namespace lockstep {
namespace {

// A number is a column's place, and no name.
std::map<std::string, Names> target_columns_of(const TrainedModel& trained) {
  const auto* sources = std::get_if<DataKeys::Sources>(&trained.data.train);
  if (sources == nullptr || sources->empty()) return {};
  std::map<std::string, Names> columns;
  for (const std::string& head : trained.job.head_names()) {
    const NamedRole* named = find_part(sources->front().targets, head);
    const Names& names = (named != nullptr ? named->role : sources->front().target).names;
    if (std::ranges::none_of(names, [](const std::string& name) { return is_number(name); })) columns[head] = names;
  }
  return columns;
}

Source source_to_predict(const TrainedModel& trained, const Arguments& arguments) {
  if (!arguments.losses && !arguments.targets.empty()) refuse("--target goes with --loss");
  if (arguments.says_folds && trained.folds.empty()) refuse("--fold is for the run of a job with data.folds");
  Source source = source_of(trained, arguments, arguments.inputs);
  source.weight = {};
  source.weights.clear();
  if (arguments.losses) return source;
  source.target = {};
  source.targets.clear();
  source.has_class_folders = false;
  return source;
}

// From the first input whose files have them.
KeptColumns kept_columns(const DataReader& reader, const Source& source, const Names& columns) {
  const Names inputs = names_of_parts(source.inputs);
  Names reasons;
  for (const std::string& input : inputs) {
    try {
      return reader.keep(source, input, columns);
    } catch (const InputError& error) {
      if (std::ranges::count(reasons, error.what()) == 0) reasons.emplace_back(error.what());
    }
  }
  refuse("{}", fmt::join(reasons, ". "));
}

}  // namespace

void predict_command(const World& world, const Arguments& arguments) {
  const TrainedModel trained = run_in_float32(world, arguments);
  ReadOptions options = trained.data.options;
  options.keeps_all_rows = true;
  PredictionFile file{.path = arguments.output, .wants_stop = StopSignals::have_come};
  file.choice = {.outputs = !arguments.losses || file.path.extension() != ".npy",
                 .probabilities = arguments.probabilities,
                 .losses = arguments.losses,
                 .target_columns = target_columns_of(trained)};
  DataSet set;
  with_reader(world, options, trained.job.schema, [&](DataReader& reader) {
    const Source source = source_to_predict(trained, arguments);
    try {
      set = reader.read({source});
    } catch (const InputError& error) {
      if (!trained.data.is_corpus()) throw;
      refuse("`predict` takes an array of tokens [N, T]; `eval` scores a text or token file ({})", error.what());
    }
    trained.check_input(set);
    if (arguments.losses && !set.target && set.targets.empty())
      refuse("{} has no target, which --loss needs; give --target", set.name());
    if (!trained.folds.empty()) set = trained.data.folds.with_keys(set);
    if (world.is_root()) file.kept = kept_columns(reader, source, arguments.kept);
  });
  warn_of_unknown_scaling(world, trained.job, set);
  const Rank rank(world, arguments.device);
  const StopSignals signals;  // so that an unfinished output is removed
  if (trained.folds.empty()) {
    write_predictions(rank, trained.job, set, file);
  } else {
    predict_out_of_fold(rank, trained.folds, set, file, arguments.says_folds);
  }
  say_weights(world, trained);
}

}  // namespace lockstep

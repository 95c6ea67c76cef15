#include "launch/cli/runs/run_inputs.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "kernels/system/warnings.hpp"
#include "launch/cli/overrides.hpp"
#include "runtime/data/image_files/image_files.hpp"
#include "runtime/run_folder/run_folder.hpp"

namespace lockstep {

namespace fs = std::filesystem;

TrainedModel run_of(const World& world, const Arguments& arguments) {
  TrainedModel trained;
  world.together([&] {
    const auto read = RunFolder::has_folds(arguments.subject) ? read_folds : read_run;
    trained = read(arguments.subject, arguments.overrides, arguments.weights, &world.watchdog());
    if (trained.job.schema.examples > 0) refuse_settled_overrides(arguments);
    if (!trained.folds.empty() && trained.data.folds.by.empty() && !arguments.overrides.empty())
      refuse_overrides_of_inputs(arguments, read(arguments.subject, {}, arguments.weights, nullptr).job.missing);
  });
  return trained;
}

TrainedModel run_in_float32(const World& world, const Arguments& arguments) {
  TrainedModel trained = run_of(world, arguments);
  Precision& precision = trained.job.settings.precision;
  if (precision == Precision::automatic) precision = Precision::fp32;
  for (Job& fold : trained.folds) fold.settings.precision = precision;
  return trained;
}

std::string weights_used(const TrainedModel& trained) {
  if (!trained.folds.empty()) return fmt::format("{} (of each of {} folds)", trained.weights, trained.folds.size());
  const fs::path& path = trained.job.settings.init_file;
  if (trained.weights == path.string()) return trained.weights;
  return fmt::format("{} ({}{})", trained.weights, fs::is_directory(path) ? "the newest checkpoint in " : "",
                     path.string());
}

void say_weights(const World& world, const TrainedModel& trained, std::FILE* stream) {
  if (world.is_root()) fmt::print(stream, "Weights: {}\n", weights_used(trained));
}

// Floats may have been normalised in any way before training saw them.
void warn_of_unknown_scaling(const World& world, const Job& job, const DataSet& set) {
  const auto is_unknown = [&](const std::string& input) {
    const Schema& known = job.schema.of_input(input);
    return holds_image_files(*set.of_input(input).input) && !known.has_pixels && known.levels == Levels::unknown;
  };
  if (world.is_root() && std::ranges::any_of(set.input_names(), is_unknown))
    warn("the model was trained on floats; the result is right only if those were pixels from 0 to 1");
}

}  // namespace lockstep

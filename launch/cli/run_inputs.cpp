#include "launch/cli/run_inputs.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "kernels/system/warnings.hpp"
#include "launch/cli/overrides.hpp"
#include "runtime/data/image_files/image_files.hpp"
#include "runtime/data/images/image_folder.hpp"

namespace lockstep {

namespace fs = std::filesystem;

TrainedModel run_of(const World& world, const Arguments& arguments) {
  TrainedModel trained;
  world.together([&] {
    trained = read_run(arguments.subject, arguments.overrides, arguments.weights, &world.watchdog());
    if (trained.job.schema.examples > 0) refuse_settled_overrides(arguments);
  });
  return trained;
}

TrainedModel run_in_float32(const World& world, const Arguments& arguments) {
  TrainedModel trained = run_of(world, arguments);
  Precision& precision = trained.job.settings.precision;
  if (precision == Precision::automatic) precision = Precision::fp32;
  return trained;
}

std::string weights_used(const TrainedModel& trained) {
  const fs::path& path = trained.job.settings.init_file;
  if (trained.weights == path.string()) return trained.weights;
  return fmt::format("{} ({}{})", trained.weights, fs::is_directory(path) ? "the newest checkpoint in " : "",
                     path.string());
}

Source source_of(const TrainedModel& trained, const Arguments& arguments, const Paths& files) {
  Source source = trained.data.like_training(files);
  source.input.names = arguments.keys;
  const bool are_matched_by_name = trained.job.schema.format > 1 && std::ranges::any_of(files, is_image_path);
  // Each word is a file, or else a column or key of the input.
  for (const auto& [role, word] : {std::pair{&Source::target, arguments.target},
                                   {&Source::weight, arguments.weight},
                                   {&Source::length, arguments.length}}) {
    std::error_code ignored;
    if (!word.empty())
      source.*role =
          fs::is_regular_file(word, ignored) ? trained.data.role_in(word, role, are_matched_by_name) : Role{{word}};
  }
  return source;
}

std::vector<Source> sources_to_score(const TrainedModel& trained, const Arguments& arguments) {
  const auto& inputs = arguments.inputs;
  if (arguments.labels.empty()) return {source_of(trained, arguments, {inputs.begin(), inputs.end()})};
  if (arguments.labels.size() != inputs.size()) refuse("give one --label for each --input, or none");
  std::vector<Source> sources;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Source& source = sources.emplace_back(source_of(trained, arguments, {inputs[i]}));
    source.target = {};
    source.label = arguments.labels[i];
  }
  return sources;
}

// Floats may have been normalised in any way before training saw them.
void warn_of_unknown_scaling(const World& world, const Job& job, const DataSet& set) {
  if (world.is_root() && set.input && holds_image_files(*set.input) && !job.schema.has_pixels &&
      job.schema.levels == Levels::unknown)
    warn("the model was trained on floats; the result is right only if those were pixels from 0 to 1");
}

}  // namespace lockstep

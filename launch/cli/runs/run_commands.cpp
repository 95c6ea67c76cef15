// `export` and `generate`.
#include "kernels/core/error.hpp"
#include "kernels/system/warnings.hpp"
#include "launch/cli/runs/run_inputs.hpp"
#include "runtime/export/onnx_export.hpp"

namespace lockstep {

void export_command(const World& world, const Arguments& arguments) {
  const TrainedModel trained = run_in_float32(world, arguments);
  const auto write = [&](const Job& job, const std::filesystem::path& file) {
    export_onnx(world, job, trained.example_shape, file, {arguments.probabilities});
  };
  if (trained.folds.empty()) write(trained.job, arguments.output);
  for (size_t fold = 0; fold < trained.folds.size(); ++fold) {
    std::filesystem::path file = arguments.output;
    file.replace_filename(fmt::format("{}-fold-{}{}", file.stem().string(), fold, file.extension().string()));
    write(trained.folds[fold], file);
    if (world.is_root()) fmt::print("{} is for the examples of fold {}\n", file.string(), fold);
  }
  say_weights(world, trained);
  if (trained.job.model.is_stateful && world.is_root())
    warn("the exported model starts each call from a state of zeros, so give it whole sequences");
}

void generate_command(const World& world, const Arguments& arguments) {
  const TrainedModel trained = run_of(world, arguments);
  const std::vector<Schema>& inputs = trained.job.schema.inputs;
  const Shape& example = inputs.empty() ? trained.example_shape : inputs[0].shape;
  const int context = example.empty() ? 1 : static_cast<int>(example[0]);
  const std::string text = generate(Rank(world, arguments.device), trained.job, context, arguments.sampling);
  say_weights(world, trained, stderr);
  if (world.is_root()) fmt::print("{}{}", text, text.ends_with('\n') ? "" : "\n");
}

}  // namespace lockstep

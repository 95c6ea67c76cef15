// The commands that put a trained model to use.
#include "kernels/core/error.hpp"
#include "kernels/system/warnings.hpp"
#include "launch/cli/run_inputs.hpp"
#include "launch/console/stop_signals.hpp"
#include "runtime/export/onnx_export.hpp"
#include "runtime/inference/predictor.hpp"

namespace lockstep {
namespace {

void say_weights(const World& world, const TrainedModel& trained, std::FILE* stream = stdout) {
  if (world.is_root()) fmt::print(stream, "Weights: {}\n", weights_used(trained));
}

}  // namespace

void predict_command(const World& world, const Arguments& arguments) {
  const TrainedModel trained = run_in_float32(world, arguments);
  Source source = source_of(trained, arguments, {arguments.inputs.begin(), arguments.inputs.end()});
  source.target = source.weight = {};
  source.targets = source.weights = {};
  source.has_class_folders = false;
  ReadOptions options = trained.data.options;
  options.keeps_all_rows = true;
  DataSet set;
  KeptColumns kept;
  with_reader(world, options, trained.job.schema, [&](DataReader& reader) {
    try {
      set = reader.read({source});
    } catch (const InputError& error) {
      if (!trained.data.is_corpus()) throw;
      refuse("`predict` takes an array of tokens [N, T]; `eval` scores a text or token file ({})", error.what());
    }
    trained.check_input(set);
    if (world.is_root()) kept = reader.keep(source, arguments.kept);
  });
  warn_of_unknown_scaling(world, trained.job, set);
  const Rank rank(world, arguments.device);
  const StopSignals signals;  // so that an unfinished output is removed
  predict(rank, trained.job, set, arguments.output, arguments.probabilities, std::move(kept), StopSignals::have_come);
  say_weights(world, trained);
}

void export_command(const World& world, const Arguments& arguments) {
  const TrainedModel trained = run_in_float32(world, arguments);
  export_onnx(world, trained.job, trained.example_shape, arguments.output, {arguments.probabilities});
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

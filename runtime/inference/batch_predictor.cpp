#include "runtime/inference/batch_predictor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/preparation/preparation.hpp"

namespace lockstep {

std::string describe_input(const Job& job, const DataSet& set) {
  if (!set) refuse("the set has no input");
  Names shapes;
  for (const std::string& name : job.train.input_names()) {
    const ColumnPtr input = set.of_input(name).input;
    const Shape shape = input->example_shape(), trained = job.train.of_input(name).input->example_shape();
    if (!job.accepts(shape, trained, name)) {
      refuse("{} has examples of shape {}, but the model is trained on shape {}", input->name(), to_text(shape),
             to_text(trained));
    }
    shapes.push_back(to_text(input->format().shape));
  }
  return fmt::to_string(fmt::join(shapes, " and "));
}

void agree_on_batch(const World& world, const std::function<std::string()>& work) {
  std::string mine;
  std::exception_ptr error;
  try {
    mine = work();
  } catch (const std::exception&) {
    error = std::current_exception();
  }
  const std::vector<std::string> all = world.all_gather(mine);
  const auto other = std::ranges::find_if(all, [&](const std::string& text) { return text.empty() || text != all[0]; });
  if (other == all.end()) return;
  world.together([&] {
    if (error) std::rethrow_exception(error);
  });
  throw SharedError(
      fmt::format("rank {} has a batch of {}, but rank 0 has one of {}; give each rank the same global batch",
                  other - all.begin(), *other, all[0]),
      true);
}

HostTensor BatchPredictor::run(const DataSet& set, bool probabilities) {
  const World& world = replica_.rank.world;
  const Job& job = replica_.job;
  DataSet inputs = set;
  inputs.target = inputs.weight = nullptr;
  std::string kind;
  agree_on_batch(world, [&] {
    const std::string description = describe_input(job, inputs);
    if (job.model.is_stateful && set.examples() > job.settings.batch) {
      refuse(
          "the trainer of a stateful model predicts for one batch of {} at a time, from a state of zeros; for {} "
          "examples in a row, finish the run and use a Predictor",
          job.settings.batch, set.examples());
    }
    inputs = standardized(job.schema, inputs);
    kind = fmt::format("{}{}{}{}", to_text(set.input->example_shape()), set.length ? " with lengths" : "",
                       set.has_moved_steps ? " from a mask" : "", probabilities ? ", for probabilities" : "");
    return fmt::format("{}, as {}", description, kind);
  });
  if (kind != planned_for_) {
    planned_for_.clear();
    predictor_.reset();
    batches_ = std::make_unique<GivenBatches>(set.input->example_shape(), set.length != nullptr, job.settings.batch);
    DataSet stand_ins = batches_->set();
    stand_ins.has_moved_steps = set.has_moved_steps;
    predictor_ = std::make_unique<Predictor>(replica_, stand_ins, probabilities);
    planned_for_ = kind;
  }
  HostTensor outputs{predictor_->shape(), {}};
  outputs.shape[0] = set.examples();
  for (int first = 0, count = 0; first < set.examples(); first += count) {
    count = std::min(job.settings.batch, set.examples() - first);
    world.together([&] { batches_->take(inputs, first, count, predictor_->sharding(), predictor_->rules().columns); });
    predictor_->run(
        [&](std::span<const float> rows) { outputs.values.insert(outputs.values.end(), rows.begin(), rows.end()); });
  }
  world.broadcast_resizing(outputs.values);
  return outputs;
}

}  // namespace lockstep

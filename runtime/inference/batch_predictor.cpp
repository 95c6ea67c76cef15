#include "runtime/inference/batch_predictor.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/preparation/preparation.hpp"

namespace lockstep {
namespace {

// What a plan depends on.
std::string kind_of_inputs(const Job& job, const DataSet& set) {
  Names kinds;
  for (const std::string& name : job.train.input_names()) {
    const DataSet part = set.of_input(name);
    kinds.push_back(fmt::format("{}{}{}", to_text(part.input->example_shape()), part.length ? " with lengths" : "",
                                part.has_moved_steps ? " from a mask" : ""));
  }
  return fmt::to_string(fmt::join(kinds, " and "));
}

}  // namespace

std::string shapes_of_inputs(const Job& job, const DataSet& set) {
  Names shapes;
  for (const std::string& name : job.train.input_names())
    shapes.push_back(to_text(set.of_input(name).input->format().shape));
  return fmt::to_string(fmt::join(shapes, " and "));
}

std::string describe_input(const Job& job, const DataSet& set) {
  if (!set) refuse("the set has no input");
  check_has_inputs_of(job.train, set);
  for (const std::string& name : job.train.input_names()) {
    const ColumnPtr input = set.of_input(name).input;
    const Shape shape = input->example_shape(), trained = job.train.of_input(name).input->example_shape();
    if (!job.accepts(shape, trained, name)) {
      refuse("{} has examples of shape {}, but the model is trained on shape {}", input->name(), to_text(shape),
             to_text(trained));
    }
  }
  return shapes_of_inputs(job, set);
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

NamedTensors BatchPredictor::run(const DataSet& set, bool probabilities) {
  const World& world = replica_.rank.world;
  const Job& job = replica_.job;
  DataSet inputs = set.without_targets();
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
    kind = kind_of_inputs(job, set) + (probabilities ? ", for probabilities" : "");
    return fmt::format("{}, as {}", description, kind);
  });
  if (kind != planned_for_) {
    planned_for_.clear();
    predictor_.reset();
    batches_ = std::make_unique<GivenBatches>(set, job.settings.batch);
    predictor_ = std::make_unique<Predictor>(replica_, batches_->set(), probabilities);
    planned_for_ = kind;
  }
  const Names heads = job.head_names();
  NamedTensors outputs;
  for (size_t i = 0; i < heads.size(); ++i) {
    outputs[heads[i]].shape = predictor_->shape(i);
    outputs[heads[i]].shape[0] = set.examples();
  }
  const DataRules& rules = predictor_->rules();
  for (int first = 0, count = 0; first < set.examples(); first += count) {
    count = std::min(job.settings.batch, set.examples() - first);
    world.together([&] { batches_->take(inputs, first, count, predictor_->sharding(), rules.columns, rules.lengths); });
    predictor_->run_heads([&](const std::vector<Predictor::Rows>& rows) {
      for (size_t i = 0; i < heads.size(); ++i) {
        std::vector<float>& values = outputs[heads[i]].values;
        values.insert(values.end(), rows[i].begin(), rows[i].end());
      }
    });
  }
  for (auto& output : outputs) world.broadcast_resizing(output.second.values);
  return outputs;
}

}  // namespace lockstep

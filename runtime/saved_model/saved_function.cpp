#include "runtime/saved_model/saved_function.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

bool is_built_in(const Operation& op) {
  const auto entry = operation_kinds().find(op.name());
  return entry != operation_kinds().end() && &entry->second == op.kind;
}

bool fits(const SavedGraph& saved, const std::vector<Value>& inputs) {
  const GraphOptions& options = inputs.front().graph().options();
  if (saved.options.compute_type != options.compute_type || saved.options.training != options.training) return false;
  std::vector<DType> types;
  for (const SavedOperation& op : saved.operations) {
    if (op.kind == &operation_kind("input")) types.push_back(std::get<DType>(op.attributes.at("type")));
  }
  return std::ranges::equal(types, inputs, {}, {}, &Value::type);
}

}  // namespace

void SavedFunction::record(const GraphOptions& options, const std::vector<StepAxis>& trained, const Tracer& trace) try {
  graphs.push_back(record_graph(options, trained, [&](Graph& graph, const Sizes& sizes) {
    std::vector<Value> outputs = trace(graph, sizes);
    decompose_unknown(graph, is_built_in);
    for (const Operation& op : graph.operations()) {
      if (!is_built_in(op)) {
        refuse("{} has an operation of the program's own, {}; give that a decomposition", place_of(op.layer),
               op.name());
      }
    }
    return outputs;
  }));
} catch (const std::exception& error) {
  if (obstacle.empty()) obstacle = error.what();
}

std::vector<Value> SavedFunction::operator()(const std::string& what, const std::vector<Value>& inputs) const {
  const Value first = inputs.front();
  for (const SavedGraph& saved : graphs) {
    if (!fits(saved, inputs)) continue;
    Sizes sizes{first.shape()[0]};
    for (const StepAxis& axis : saved.axes) sizes.steps.push_back(steps_in(inputs.at(axis.input).shape()));
    return replay(saved, first.graph(), sizes, inputs);
  }
  if (first.graph().options().training)
    refuse("{} was saved for evaluation alone; to train it, run the program that made it", what);
  if (obstacle.empty()) refuse("{} was saved for another kind of input", what);
  refuse("{} could not be saved, so only the program that made the run can apply it: {}", what, obstacle);
}

}  // namespace lockstep

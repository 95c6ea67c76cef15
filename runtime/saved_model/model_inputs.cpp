#include "runtime/saved_model/model_inputs.hpp"

#include <algorithm>
#include <map>
#include <numeric>

#include "runtime/replica/example_trace.hpp"
#include "runtime/saved_model/recording.hpp"

namespace lockstep {
namespace {

std::vector<size_t> all_distinct(size_t count) {
  std::vector<size_t> labels(count);
  std::iota(labels.begin(), labels.end(), 0);
  return labels;
}

}  // namespace

ModelInputs::ModelInputs(const Layer& model, const DataSet& set, const std::vector<std::string>& heads, DType type) {
  for (const std::string& name : set.input_names()) inputs_.push_back({name, input_batch(model, set, name, 1, type)});
  assign_axes(all_distinct(inputs_.size()));
  if (axes_.size() > 1) assign_axes(labels_by_joins(model, heads, type));
}

void ModelInputs::assign_axes(const std::vector<size_t>& labels) {
  axes_.clear();
  std::map<size_t, size_t> axis_of_label;
  size_t added = 0;  // by add_to(), before this input
  for (size_t i = 0; i < inputs_.size(); ++i) {
    const int64_t steps = steps_in(inputs_[i].batch.shape);
    if (steps > 0) {
      const auto [entry, is_new] = axis_of_label.try_emplace(labels[i], axes_.size());
      if (is_new) axes_.push_back({steps, steps, added});
      inputs_[i].axis = entry->second;
    }
    added += steps > 0 ? 2 : 1;
  }
}

// A join is where the lengths of two inputs, or numbers that follow from those, meet in one operation.
std::vector<size_t> ModelInputs::labels_by_joins(const Layer& model, const std::vector<std::string>& heads,
                                                 DType type) const try {
  Graph graph({type, false});
  ModelTrace trace{graph};
  const Flows flows = add_to(graph, {2, least_steps(axes_)});
  model.run(Scope(trace), flows, heads);
  std::map<int, size_t> origins;  // by value, the input whose lengths it follows
  for (size_t i = 0; i < inputs_.size(); ++i) {
    if (const Value lengths = flows.at(inputs_[i].name).lengths) origins[lengths.id()] = i;
  }
  std::vector<size_t> labels = all_distinct(inputs_.size());
  for (const Operation& op : graph.operations()) {
    if (op.results.size() != 1 || op.result().type() != DType::i32 || op.result().shape() != Shape{2, 1}) continue;
    for (const Value operand : op.operands) {
      if (!operand || !origins.contains(operand.id())) continue;
      const size_t input = origins.at(operand.id());
      const size_t other = origins.try_emplace(op.result().id(), input).first->second;
      const size_t from = labels[input], to = labels[other];
      if (inputs_[input].batch.shape[1] == inputs_[other].batch.shape[1]) std::ranges::replace(labels, from, to);
    }
  }
  return labels;
} catch (const std::exception&) {  // recording the model says what is wrong with it
  return all_distinct(inputs_.size());
}

Flows ModelInputs::add_to(Graph& graph, const Sizes& sizes) const {
  Flows flows;
  for (const auto& [name, batch, axis] : inputs_) {
    const Spec spec = resized(batch, sizes.batch, axis ? sizes.steps.at(*axis) : 0);
    const Value values = graph_input(graph, name.empty() ? "input" : "input " + name, spec);
    flows[name] = {values, axis ? graph_input(graph, "lengths", {DType::i32, {sizes.batch, 1}}) : Value{}};
  }
  return flows;
}

}  // namespace lockstep

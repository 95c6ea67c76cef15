#include "runtime/replica/example_trace.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "layers/ops/state.hpp"

namespace lockstep {
namespace {

ColumnPtr one_example(Shape shape) {
  shape.insert(shape.begin(), 1);
  return array_in_memory(shape, std::vector<float>(element_count(shape)));
}

}  // namespace

Spec input_batch(const Layer& model, const DataSet& set, const std::string& input, int slots, DType type) {
  const DataSet part = set.of_input(input);
  const Shape example = part.input->example_shape();
  const bool tokens = model.takes_tokens(input);
  const bool is_sequence = example.size() == (tokens ? 1 : 2);
  if (example.size() > 3 || (tokens && !is_sequence)) {
    refuse("{} has shape {}, but the model takes {}", part.name(), to_text(part.input->format().shape),
           tokens ? "tokens [N, T]" : "[N, F], sequences [N, T, F] or images [N, C, H, W]");
  }
  if (part.length && !is_sequence) {
    refuse("{} gives lengths, but {} of shape {} holds no sequences [N, T, F]", part.length->name(), part.name(),
           to_text(part.input->format().shape));
  }
  Spec batch{tokens ? DType::i32 : type, example};
  if (example.size() == 3) batch.shape = {example[1], example[2], example[0]};
  if (example.empty() || tokens) batch.shape.push_back(1);
  batch.shape.insert(batch.shape.begin(), slots);
  return batch;
}

DataSet stand_in_set(const Schema& schema, const Shape& example) {
  DataSet set{schema.inputs.empty() ? one_example(example) : nullptr};
  for (const Schema& input : schema.inputs) set.inputs.push_back({input.name, one_example(input.shape)});
  return set;
}

std::vector<const Operation*> operations_behind(const Graph& graph, std::set<int> ends) {
  std::vector<const Operation*> behind;
  for (auto op = graph.operations().rbegin(); op != graph.operations().rend(); ++op) {
    if (std::ranges::none_of(op->results, [&](Value result) { return ends.contains(result.id()); })) continue;
    behind.push_back(&*op);
    for (const Value operand : op->operands) ends.insert(operand.id());
  }
  return behind;
}

ExampleTrace::ExampleTrace(const Job& job, const DataSet& set) {
  for (const std::string& name : set.input_names()) {
    const Spec batch = input_batch(job.model, set, name, 1, DType::f32);
    const Value lengths = batch.shape.size() == 3 ? graph_input(graph, "lengths", {DType::i32, {1, 1}}) : Value{};
    inputs[name] = {graph_input(graph, "input", batch), lengths};
  }
  outputs = job.model.run(Scope(trace), inputs, job.head_names());
}

DataSet ExampleTrace::part_for(const std::string& head, const DataSet& set) const {
  const std::optional<std::string> input = input_behind(outputs.at(head), inputs);
  return input ? set.part(*input, head) : set.of_head(head);
}

}  // namespace lockstep

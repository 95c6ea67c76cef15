#include "runtime/saved_model/saved_graph.hpp"

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

void check_steps(const SavedGraph& saved, int64_t steps) {
  if (steps >= saved.least_steps && steps <= saved.most_steps) return;
  const bool are_few = steps < saved.least_steps;
  refuse("the saved graph takes sequences of {} {} steps, not {}; pad or cut them",
         !saved.has_free_steps() ? "exactly"
         : are_few               ? "at least"
                                 : "at most",
         are_few ? saved.least_steps : saved.most_steps, steps);
}

}  // namespace

Attributes SavedOperation::attributes_at(Sizes sizes) const {
  Attributes all = attributes;
  for (const auto& [name, entries] : free) {
    Shape shape;
    for (const FreeSize& entry : entries) shape.push_back(entry.at(sizes));
    Attribute& attribute = all.at(name);
    attribute = std::holds_alternative<Shape>(attribute) ? Attribute(shape) : Attribute(shape.at(0));
  }
  return all;
}

FreeShape SavedOperation::sizes_of(std::string_view attribute) const {
  if (const auto found = free.find(attribute); found != free.end()) return found->second;
  const auto found = attributes.find(attribute);
  if (found == attributes.end()) return {};
  if (const auto* integer = std::get_if<int64_t>(&found->second)) return {FreeSize{*integer}};
  FreeShape entries;
  if (const auto* shape = std::get_if<Shape>(&found->second)) {
    for (const int64_t size : *shape) entries.push_back({size});
  }
  return entries;
}

std::vector<Value> replay(const SavedGraph& saved, Graph& graph, Sizes sizes, const std::vector<Value>& inputs) {
  check_steps(saved, sizes.steps);
  std::vector<Value> values;
  const auto numbered = [&](const std::vector<int>& numbers) {
    std::vector<Value> found;
    for (const int number : numbers) {
      if (number < kNoValue || number >= std::ssize(values))
        refuse("the saved graph reads value {} before it has one", number);
      found.push_back(number == kNoValue ? Value{} : values[number]);
    }
    return found;
  };
  auto input = inputs.begin();
  for (const SavedOperation& op : saved.operations) {
    const Attributes attributes = op.attributes_at(sizes);
    if (op.kind->name == std::string_view("input") && input != inputs.end()) {
      if (const auto& shape = std::get<Shape>(attributes.at("shape")); input->shape() != shape) {
        refuse("the saved graph takes its {} in shape {}, not {}", std::get<std::string>(attributes.at("name")),
               to_text(shape), to_text(input->shape()));
      }
      values.push_back(*input++);
      continue;
    }
    const std::vector<Value> results =
        graph.in_layer(op.layer, [&] { return graph.add(*op.kind, numbered(op.operands), attributes).results; });
    values.insert(values.end(), results.begin(), results.end());
  }
  return numbered(saved.outputs);
}

}  // namespace lockstep

#include "runtime/saved_model/saved_graph.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

std::string name_of_input(const SavedGraph& saved, size_t index) {
  for (const SavedOperation& op : saved.operations) {
    if (op.kind->name == std::string_view("input") && index-- == 0)
      return std::get<std::string>(op.attributes.at("name"));
  }
  return "input";
}

void check_steps(const SavedGraph& saved, const StepAxis& axis, int64_t steps) {
  if (steps >= axis.least && steps <= axis.most) return;
  const bool are_few = steps < axis.least;
  refuse("the saved graph takes sequences of {} {} steps{}, not {}; pad or cut them",
         !axis.is_free() ? "exactly"
         : are_few       ? "at least"
                         : "at most",
         are_few ? axis.least : axis.most, saved.axes.size() > 1 ? " as its " + name_of_input(saved, axis.input) : "",
         steps);
}

}  // namespace

int64_t FreeSize::at(const Sizes& sizes) const {
  int64_t size = constant + per_example * sizes.batch;
  for (const auto& [axis, slope] : slopes)
    size += (slope.per_step + slope.per_row * sizes.batch) * sizes.steps.at(axis);
  return size;
}

Shape least_steps(const std::vector<StepAxis>& axes) {
  Shape steps(axes.size());
  std::ranges::transform(axes, steps.begin(), &StepAxis::least);
  return steps;
}

Attributes SavedOperation::attributes_at(const Sizes& sizes) const {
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

std::vector<Value> replay(const SavedGraph& saved, Graph& graph, const Sizes& sizes, const std::vector<Value>& inputs) {
  for (size_t axis = 0; axis < saved.axes.size(); ++axis) check_steps(saved, saved.axes[axis], sizes.steps.at(axis));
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

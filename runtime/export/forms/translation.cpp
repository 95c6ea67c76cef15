#include "runtime/export/forms/translation.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/export/forms/padding.hpp"
#include "runtime/saved_model/recording.hpp"

namespace lockstep {
namespace {

HostTensor transposed(const Shape& shape, const std::vector<float>& values, const Axes& order) {
  if (std::ranges::is_sorted(order)) return {shape, values};
  Shape strides(shape.size(), 1);
  for (size_t axis = shape.size() - 1; axis > 0; --axis) strides[axis - 1] = strides[axis] * shape[axis];
  strides = permuted(strides, order);
  HostTensor result{permuted(shape, order), std::vector<float>(values.size())};
  Shape index(shape.size());
  for (int64_t from = 0; float& value : result.values) {
    value = values[from];
    for (size_t axis = shape.size(); axis-- > 0;) {
      from += strides[axis];
      if (++index[axis] < result.shape[axis]) break;
      from -= strides[axis] * std::exchange(index[axis], 0);
    }
  }
  return result;
}

// For each operation, whether one of `outputs` depends on it.
std::vector<bool> needed_operations(const Graph& graph, const std::vector<Value>& outputs) {
  std::vector<bool> is_read(graph.value_count()), is_needed(graph.operations().size());
  const auto read = [&](const std::vector<Value>& values) {
    for (const Value value : values) {
      if (value) is_read[value.id()] = true;
    }
  };
  read(outputs);
  for (size_t i = is_needed.size(); i-- > 0;) {
    const Operation& op = graph.operations()[i];
    const std::vector<Value> written = op.is("assign") ? std::vector{op["destination"]} : op.results;
    is_needed[i] = std::ranges::any_of(written, [&](Value value) -> bool { return is_read[value.id()]; });
    if (is_needed[i]) read(op.operands);
  }
  return is_needed;
}

}  // namespace

std::vector<OnnxValue> Translation::run(const SavedGraph& saved, const Sizes& sizes,
                                        const std::vector<OnnxValue>& inputs, const OperationForms& forms) {
  Graph operations(saved.options);
  const std::vector<Value> outputs = replay(saved, operations, sizes);
  const std::vector<bool> is_needed = needed_operations(operations, outputs);
  is_padding_read_ = padding_that_is_read(operations, outputs);
  values_.assign(operations.value_count(), {});
  for (size_t i = 0, given = 0; i < is_needed.size(); ++i) {
    const Operation& op = operations.operations()[i];
    if (op.is("input")) (*this)[op.result()] = inputs.at(given++);
    if (op.is("input") || !is_needed[i]) continue;
    const auto form = forms.find(op.name());
    if (form == forms.end()) {
      refuse("operation {} of {} has no ONNX form; give it a decomposition, or its layer a form in ExportOptions",
             op.name(), place_of(op.layer));
    }
    current_ = &saved.operations[i];
    const std::vector<OnnxValue> results = form->second(*this, op);
    for (size_t k = 0; k < op.results.size(); ++k) (*this)[op.results[k]] = results.at(k);
  }
  std::vector<OnnxValue> results(outputs.size());
  std::ranges::transform(outputs, results.begin(), [&](Value value) { return value ? (*this)[value] : OnnxValue{}; });
  return results;
}

std::string Translation::as(const OnnxValue& value, const Axes& order, OnnxGraph::Type type) {
  const Axes added = in_order(static_cast<int>(order.size() - value.order.size()));
  Axes held = added;
  for (const int64_t axis : value.order) held.push_back(axis + std::ssize(added));
  const Axes moves = permuted(inverse_of(held), order);
  std::string x = value.name;
  if (value.weights != nullptr) {
    Shape sizes = value.weights->shape;
    sizes.insert(sizes.begin(), added.size(), 1);
    std::string& constant = constants_[{value.name, moves}];
    if (constant.empty()) constant = graph.constant(transposed(sizes, value.weights->values, moves), value.name);
    x = constant;
  } else {
    if (!added.empty()) x = graph("Unsqueeze", {x, graph.integers(added)});
    if (!std::ranges::is_sorted(moves)) x = graph("Transpose", {x}, {{"perm", moves}});
  }
  return type == value.type ? x : graph("Cast", {x}, {{"to", type}});
}

OnnxValue Translation::settled(Value value) {
  const Axes order = (*this)[value].order;
  return {as(value, order, onnx_type(value)), order, onnx_type(value)};
}

std::string Translation::shared_constant(const HostTensor& tensor, const std::string& name) {
  std::string& constant = constants_[{name, {}}];
  if (constant.empty()) constant = graph.constant(tensor, name);
  return constant;
}

bool Translation::needs_zeros(const Operation& op) const {
  return !has_given_lengths(op) || is_padding_read_[op.result().id()];
}

std::string Translation::size(const FreeSize& free) {
  std::string total;
  const auto add = [&](const std::string& term) { total = total.empty() ? term : graph("Add", {total, term}); };
  const auto add_times = [&](int64_t factor, const std::string& name) {
    if (factor != 0) add(factor == 1 ? name : graph("Mul", {name, graph.integers({factor})}));
  };
  add_times(free.per_example, batch_);
  for (const auto& [axis, slope] : free.slopes) {
    add_times(slope.per_step, steps_.at(axis));
    if (slope.per_row != 0) add_times(slope.per_row, graph("Mul", {batch_, steps_.at(axis)}));
  }
  if (free.constant != 0 || total.empty()) add(graph.integers({free.constant}));
  return total;
}

std::string Translation::shape(const FreeShape& sizes) {
  Shape constants;
  std::vector<std::string> entries;
  for (const FreeSize& entry : sizes) {
    constants.push_back(entry.constant);
    entries.push_back(size(entry));
  }
  if (std::ranges::all_of(sizes, &FreeSize::is_fixed)) return graph.integers(constants);
  return entries.size() == 1 ? entries[0] : graph("Concat", entries, {{"axis", 0}});
}

// A single free size follows from the others, which leaves a constant shape.
std::string Translation::reshaped(const std::string& x, const FreeShape& sizes) {
  FreeShape stated = sizes;
  const auto is_free = [](const FreeSize& entry) { return !entry.is_fixed(); };
  if (std::ranges::count_if(sizes, is_free) == 1) std::ranges::replace_if(stated, is_free, FreeSize{-1});
  return graph("Reshape", {x, shape(stated)});
}

OnnxGraph::Type onnx_type(Value value) {
  return value.type() == DType::i32 || value.type() == DType::u8 ? OnnxGraph::kInt64 : OnnxGraph::kFloat;
}

}  // namespace lockstep

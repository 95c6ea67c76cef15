#include "layers/model/layer.hpp"

#include <set>

#include "kernels/core/error.hpp"
#include "layers/ops/elementwise.hpp"

namespace lockstep {

Flows Layer::run(const Scope& scope, const Flows& inputs, const std::vector<std::string>& heads) const {
  if (forward_named) return forward_named(scope, inputs, heads);
  if (inputs.size() != 1 || heads.size() != 1) {
    refuse("a list of layers has one input and one output, but the job has {} and {}; write the model as named blocks",
           inputs.size(), heads.size());
  }
  return {{heads[0], forward(scope, inputs.begin()->second)}};
}

int Layer::vocabulary_of(const std::string& input) const {
  const auto found = vocabularies.find(input);
  return found == vocabularies.end() ? vocabulary : found->second;
}

Value Scope::parameter(const std::string& name, const Shape& shape, const Initializer& initializer) const {
  return declare(name, {shape}, shape, initializer);
}

Value Scope::parameter(const std::string& name, const Shape& file_shape, const Shape& shape,
                       const Initializer& initializer) const {
  return declare(name, {file_shape, file_shape.size() == 4}, shape, initializer);
}

Value Scope::declare(const std::string& name, const FileLayout& in_files, const Shape& shape,
                     const Initializer& initializer) const {
  Value& value = trace_->parameters[prefix_ + name];
  if (!value) {
    value = lockstep::parameter(graph(), prefix_ + name, in_files, shape, initializer);
    trace_->parameter_elements += element_count(shape);
  }
  if (const auto& known = value.producer().get<Shape>("file_shape"); known != in_files.shape)
    refuse("parameter {} is used with shapes {} and {}", prefix_ + name, to_text(known), to_text(in_files.shape));
  return value;
}

Value Scope::borrow(const std::string& full_name) const {
  const auto entry = trace_->parameters.find(full_name);
  if (entry == trace_->parameters.end()) refuse("no layer before it has a parameter named {}", full_name);
  return entry->second;
}

Value Scope::statistic(const std::string& name, int64_t count, float value) const {
  return lockstep::statistic(graph(), prefix_ + name, count, value);
}

Value Scope::dropout(Value x, float rate) const { return lockstep::dropout(x, rate, trace_->dropout_sites++); }

Value Scope::carried(const std::string& name, const Shape& shape) const {
  return lockstep::carried(graph(), prefix_ + name, shape);
}

void Scope::carry(const std::string& name, Value value) const { lockstep::carry(prefix_ + name, value); }

Scope Scope::child(const std::string& name) const {
  Scope inner = *this;
  inner.prefix_ += name + ".";
  inner.is_last_ = false;
  return inner;
}

Flow Scope::apply(const Layer& layer, const std::string& name, const Flow& input, bool is_last) const {
  Scope inner = child(name);
  inner.is_last_ = is_last && is_last_;
  const size_t row = trace_->summary.size();
  trace_->summary.push_back({prefix_ + name, layer.kind, {}, 0});
  const int64_t elements_before = trace_->parameter_elements;
  Flow output;
  try {
    output = graph().in_layer(fmt::format("{}{} ({})", prefix_, name, layer.kind),
                              [&] { return layer.forward(inner, input); });
  } catch (const InputError& error) {
    refuse("layer {} ({}): {}", prefix_ + name, layer.kind, error.what());
  }
  LayerSummary& summary = trace_->summary[row];
  summary.output = example_shape(output.values);
  summary.parameters = trace_->parameter_elements - elements_before;
  return trace_->after_layer ? trace_->after_layer(layer, prefix_ + name, input, output) : output;
}

Shape example_shape(Value batch) {
  const Shape& shape = batch.shape();
  return shape.size() == 4 ? Shape{shape[3], shape[1], shape[2]} : Shape(shape.begin() + 1, shape.end());
}

std::optional<std::string> input_behind(const Flow& output, const Flows& inputs) {
  std::set<int> seen;
  for (std::vector open{output.lengths}; !open.empty();) {
    const Value value = open.back();
    open.pop_back();
    if (!value || !seen.insert(value.id()).second) continue;
    for (const auto& [name, input] : inputs) {
      if (input.lengths == value) return name;
    }
    open.insert(open.end(), value.producer().operands.rbegin(), value.producer().operands.rend());
  }
  return std::nullopt;
}

}  // namespace lockstep

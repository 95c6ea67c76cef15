#include "layers/model/layer.hpp"

#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "kernels/recurrence/carry.cuh"
#include "layers/ops/elementwise.hpp"

namespace lockstep {

Value Scope::parameter(const std::string& name, const Shape& shape, const Shape& stored,
                       const Initializer& initializer) const {
  Parameters& all = trace_->parameters;
  const Parameter& parameter = all.declare(prefix_ + name, shape, stored, initializer);
  Value& value = trace_->parameter_values[parameter.name];
  if (value) return value;
  value = graph().persistent(parameter.stored, all.weights(), parameter.offset * size_of(DType::f32));
  Tensor& tensor = graph().tensor(value);
  tensor.is_parameter = tensor.needs_gradient = tensor.has_zero_rows = true;
  place_working_copy(value);
  return value;
}

void Scope::place_working_copy(Value parameter) const {
  const Parameters& all = trace_->parameters;
  Tensor& tensor = graph().tensor(parameter);
  const size_t offset = tensor.place.offset / size_of(DType::f32);
  if (graph().compute_type() != DType::bf16 || offset < all.copies_begin()) return;
  if (!tensor.working_copy)
    tensor.working_copy = graph().persistent(tensor.spec.with_type(DType::bf16), all.bf16_weights());
  Tensor& copy = graph().tensor(tensor.working_copy);
  copy.place.offset = (offset - all.copies_begin()) * size_of(DType::bf16);
  copy.has_zero_rows = true;
}

Value Scope::borrow(const std::string& full_name) const {
  const Value value = trace_->parameter_values.at(full_name);
  trace_->parameters.keep_copy_of(full_name);
  for (const auto& entry : trace_->parameter_values) place_working_copy(entry.second);  // the others may have moved
  return value;
}

Value Scope::table(const std::string& name, const Shape& shape, const Initializer& initializer) const {
  trace_->parameters.declare(prefix_ + name, shape, shape, initializer, false);
  return parameter(name, shape, initializer);
}

Value Scope::statistic(const std::string& name, int64_t count, float value) const {
  Statistics& all = trace_->parameters.statistics;
  const Parameter& figures = all.declare(prefix_ + name, count, value);
  return graph().persistent(figures.stored, graph().options().training ? all.pending : all.settled,
                            figures.offset * sizeof(float));
}

Value Scope::dropout(Value x, float rate) const {
  return lockstep::dropout(x, rate, trace_->cursor, trace_->dropout_sites++);
}

Value Scope::store_of(const std::string& name, const Spec& state) const {
  if (trace_->carried == nullptr) refuse("state can only be carried between the batches of a data set");
  std::shared_ptr<Region>& store = trace_->carried->stores[prefix_ + name];
  if (!store) store = make_region(state.bytes() * trace_->carried->micro_batches);
  trace_->carried->units[prefix_ + name] = state.cols();
  return graph().opaque(store);
}

Value Scope::carried(const std::string& name, const Shape& shape) const {
  const Spec state{DType::f32, shape};
  return graph().on(graph().next_side_lane(), [&] {
    return graph().compute(portable(CarryState{state.layout(), 0}), {trace_->cursor, store_of(name, state)}, state);
  });
}

void Scope::carry(const std::string& name, Value value) const {
  graph().on(graph().next_side_lane(), [&] {
    const Value state = cast(value, DType::f32);
    graph().add(portable(CarryState{state.layout(), 1}), {trace_->cursor, state}, {store_of(name, state.spec())});
  });
}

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
  Flow output;
  try {
    output = graph().in_layer(fmt::format("{}{} ({})", prefix_, name, layer.kind),
                              [&] { return layer.forward(inner, input); });
  } catch (const InputError& error) {
    refuse("layer {} ({}): {}", prefix_ + name, layer.kind, error.what());
  }
  LayerSummary& summary = trace_->summary[row];
  summary.output = example_shape(output.values);
  for (const Parameter& parameter : trace_->parameters.all()) {
    if (parameter.name.starts_with(inner.prefix_)) summary.parameters += element_count(parameter.shape);
  }
  return output;
}

Shape example_shape(Value batch) {
  const Shape& shape = batch.shape();
  return shape.size() == 4 ? Shape{shape[3], shape[1], shape[2]} : Shape(shape.begin() + 1, shape.end());
}

}  // namespace lockstep

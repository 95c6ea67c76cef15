#include "runtime/compiler/lowering/lowering.hpp"

#include "kernels/core/error.hpp"
#include "layers/ops/elementwise.hpp"
#include "runtime/compiler/graph/copies.hpp"
#include "runtime/compiler/lowering/rules.hpp"
#include "runtime/compiler/passes/passes.hpp"

namespace lockstep {

LoweringRules& lowering_rules() {
  static LoweringRules rules = [] {
    LoweringRules all;
    for (const auto family :
         {attention_rules, batch_norm_rules, convolution_rules, elementwise_rules, embedding_rules, fused_rules,
          group_norm_rules, layer_norm_rules, linear_rules, matmul_rules, pooled_convolution_rules, pooling_rules,
          recurrence_rules, reduction_rules, reshape_rules, softmax_rules, state_rules})
      all.merge(family());
    return all;
  }();
  return rules;
}

Lowering::Lowering(KernelGraph& kernels, Surroundings surroundings)
    : kernels_(kernels),
      surroundings_(std::move(surroundings)),
      graph_({kernels.compute_type(), kernels.target().training}) {}

Value Lowering::input(Buffer buffer) {
  if (!buffer) return {};
  const Value value = graph_input(graph_, "", buffer.spec());
  buffers_.resize(graph_.value_count());
  buffers_[value.id()] = buffer;
  return value;
}

Buffer Lowering::operator()(Value value) { return value ? reshaped(as_stored(value), value.shape()) : Buffer{}; }

Buffer Lowering::as_stored(Value value) {
  lower_new_operations();
  return buffers_[graph_.current(value).id()];
}

Buffer Lowering::in_compute_type(Value value) { return (*this)(cast(value, graph_.compute_type())); }

Buffer Lowering::reshaped(Buffer buffer, const Shape& shape) {
  if (buffer.shape() == shape) return buffer;
  return with_gradient(buffer, emit::reshape(buffer, shape),
                       [buffer](Buffer dy) { return emit::reshape(dy, buffer.shape()); });
}

// A rule comes back here with what it traces. That is not fused, which could undo the rule.
void Lowering::lower_new_operations() {
  const std::deque<Operation>& operations = graph_.operations();
  if (taken_ == operations.size()) return;
  if (!is_lowering_) run_passes(graph_, taken_, target());
  const size_t first = std::exchange(taken_, operations.size()), end = taken_;
  buffers_.resize(graph_.value_count());
  for (size_t index = first; index < end; ++index) {
    for (const Value operand : operations[index].operands) {
      if (operand && (operand.producer().is("parameter") || operand.producer().is("statistic")))
        parameter_readers_[operand.id()].push_back(&operations[index]);
    }
  }
  with_setting(is_lowering_, true, [&] {
    for (size_t index = first; index < end; ++index) {
      const Operation& op = operations[index];
      if (op.layer.empty()) {
        lower(op);
        continue;
      }
      try {
        kernels_.in_layer(op.layer, [&] { lower(op); });
      } catch (const InputError& error) {
        refuse("layer {}: {}", op.layer, error.what());
      }
    }
  });
}

void Lowering::lower(const Operation& op) {
  if (op.is("input")) {
    if (!buffers_[op.result().id()]) fail("the graph's input '{}' has no buffer", op.get<std::string>("name"));
    return;
  }
  const auto rule = lowering_rules().find(op.name());
  const std::vector<Buffer> results = rule == lowering_rules().end() ? std::vector<Buffer>{} : rule->second(*this, op);
  if (results.size() < op.results.size()) {
    if (op.kind->decompose == nullptr) fail("{} has no kernel", op.name());
    const Buffer whole = (*this)(op.kind->decompose(op));
    buffers_[op.result().id()] = whole;
    return;
  }
  for (size_t i = 0; i < op.results.size(); ++i) {
    const Spec& wanted = op.results[i].spec();
    if (results[i].type() != wanted.type || (results[i].shape() != wanted.shape && !op.is("parameter")))
      fail("the kernels of {} give another type or shape than its rule", op.name());
    buffers_[op.results[i].id()] = results[i];
  }
  define_gradient(op);
}

void Lowering::define_gradient(const Operation& op) {
  if (op.results.empty() || op.result().type() == DType::i32) return;
  std::vector<Buffer> inputs(op.operands.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    if (op.kind->operands[i].gradient != nullptr) inputs[i] = (*this)(op.operands[i]);
  }
  const Buffer y = buffers_[op.result().id()];
  kernels_.define_gradient(inputs, {y}, [this, &op, inputs, y](Gradients& gradients) {
    for (size_t i = inputs.size(); i-- > 0;)
      gradients.add(inputs[i], [&] { return (*this)(op.kind->operands[i].gradient(op, input(gradients.of(y)))); });
  });
}

}  // namespace lockstep

#include "layers/graph/graph.hpp"

#include <iterator>

#include "kernels/core/error.hpp"

namespace lockstep {

Graph& Value::graph() const {
  if (graph_ == nullptr) refuse("an operation was given an empty value");
  return *graph_;
}

const Spec& Value::spec() const { return graph().values_[id_].spec; }

const Operation& Value::producer() const {
  return graph().operations_[graph().values_[graph().current(*this).id_].producer];
}

Operation& Graph::add(const OperationKind& kind, std::vector<Value> operands, Attributes attributes) {
  if (operands.size() > kind.operands.size()) refuse("{} takes {} operands", kind.name, kind.operands.size());
  operands.resize(kind.operands.size());
  for (Value& operand : operands) {
    if (operand && &operand.graph() != this) refuse("{} was given a value of another graph", kind.name);
    operand = current(operand);
  }
  Operation op{&kind, this, std::move(operands), std::move(attributes), {}, layer_};
  for (Spec& spec : kind.infer(op)) {
    spec.check_size();
    op.results.emplace_back(*this, static_cast<int>(values_.size()));
    values_.push_back({std::move(spec), operations_.size()});
  }
  return operations_.emplace_back(std::move(op));
}

void Graph::rewrite(size_t first, const std::function<Value(const Operation&)>& replace) {
  std::vector<Operation> shown(std::move_iterator(operations_.begin() + static_cast<ptrdiff_t>(first)),
                               std::move_iterator(operations_.end()));
  while (operations_.size() > first) operations_.pop_back();
  for (Operation& op : shown) {
    for (Value& operand : op.operands) operand = current(operand);
    if (const Value other = in_layer(op.layer, [&] { return replace(op); })) {
      if (other.spec() != op.result().spec()) fail("a pass changed the type or the shape of {}", op.name());
      values_[op.result().id()].replacement = other;
      continue;
    }
    for (const Value result : op.results) values_[result.id()].producer = operations_.size();
    operations_.push_back(std::move(op));
  }
}

Value Graph::current(Value value) const {
  while (value && values_[value.id()].replacement) value = values_[value.id()].replacement;
  return value;
}

}  // namespace lockstep

// An operation says what is computed, and nothing of how or where.
#pragma once

#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "layers/graph/initializer.hpp"
#include "layers/graph/value.hpp"

namespace lockstep {

using Attribute = std::variant<int64_t, float, std::string, Shape, DType, Initializer>;
using Attributes = std::map<std::string, Attribute, std::less<>>;

struct OperandRule {
  const char* name;
  // From the result's gradient to this operand's. Null if it has none, or if the operation's kernels bring their own.
  Value (*gradient)(const Operation& op, Value dy) = nullptr;
};

// What all operations of one name have in common.
struct OperationKind {
  const char* name;
  std::vector<OperandRule> operands;
  // The shape rule: the results' types and shapes. Refuses operands that do not fit.
  std::vector<Spec> (*infer)(const Operation& op);
  // For a composite: the same result from other operations, which serves wherever it has no kernel or ONNX form.
  Value (*decompose)(const Operation& op) = nullptr;
};

struct Operation {
  const OperationKind* kind;
  Graph* graph;
  std::vector<Value> operands;  // in the order of the kind's; one that is left out is empty
  Attributes attributes;
  std::vector<Value> results{};
  std::string layer{};  // such as "2 (dense)"; empty outside the model
  // Only with_gradient() has one. It is code, so a saved graph lacks it.
  std::function<Value(Value dy)> backward{};

  std::string_view name() const { return kind->name; }
  bool is(std::string_view other) const { return name() == other; }
  Value operator[](std::string_view operand) const;
  Value result() const { return results.front(); }

  template <class Type>
  const Type& get(std::string_view attribute) const {
    return std::get<Type>(find(attribute));
  }
  int integer(std::string_view attribute) const { return static_cast<int>(get<int64_t>(attribute)); }
  bool flag(std::string_view attribute) const { return get<int64_t>(attribute) != 0; }

 private:
  const Attribute& find(std::string_view attribute) const;
};

}  // namespace lockstep

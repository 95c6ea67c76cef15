#include "runtime/export/forms/padding.hpp"

#include "runtime/export/forms/forms.hpp"

namespace lockstep {
namespace {

bool have_same_steps(Value a, Value b) {
  return a.rank() == 3 && b.rank() == 3 && a.shape()[0] == b.shape()[0] && a.shape()[1] == b.shape()[1];
}

bool skips_padding(const Operation& op, Value operand) {
  if (op.is("recurrence") || op.is("batch_norm")) return operand.rank() == 3 && has_given_lengths(op);
  if (!op.is("weigh") || operand == op["weight"]) return false;
  const Operation& mask = op["weight"].producer();
  return mask.is("step_mask") && has_given_lengths(mask) && have_same_steps(op["weight"], operand);
}

// Whether each step of the result depends on that step of the operands alone.
bool keeps_steps_apart(const Operation& op) {
  static const OperationForms kElementwise = elementwise_forms();
  return kElementwise.contains(op.name()) || op.is("linear") || op.is("layer_norm") || op.is("softmax") ||
         op.is("log_softmax") || (op.is("concatenate") && op.integer("axis") == 2);
}

}  // namespace

std::vector<bool> padding_that_is_read(const Graph& graph, const std::vector<Value>& outputs) {
  std::vector<bool> is_read(graph.value_count());
  for (const Value output : outputs) {
    if (output) is_read[output.id()] = true;
  }
  for (auto op = graph.operations().rbegin(); op != graph.operations().rend(); ++op) {
    const bool passes_on = keeps_steps_apart(*op) && !is_read[op->result().id()];
    for (const Value operand : op->operands) {
      if (operand && !skips_padding(*op, operand) && !(passes_on && have_same_steps(operand, op->result())))
        is_read[operand.id()] = true;
    }
  }
  return is_read;
}

bool has_given_lengths(const Operation& op) {
  if (!op["lengths"]) return false;
  const Operation& source = op["lengths"].producer();
  return source.is("input") && source.get<std::string>("name") == "lengths";
}

}  // namespace lockstep

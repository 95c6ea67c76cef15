#include "layers/ops/state.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

std::vector<Spec> floats(const Operation& op) { return {{DType::f32, op.get<Shape>("shape")}}; }

std::vector<Spec> infer_parameter(const Operation& op) {
  const auto& shape = op.get<Shape>("shape");
  const auto& in_files = op.get<Shape>("file_shape");
  if (element_count(in_files) != element_count(shape) || (op.flag("is_filter") && in_files.size() != 4))
    refuse("a parameter of shape {} cannot be stored as {}", to_text(in_files), to_text(shape));
  return floats(op);
}

std::vector<Spec> infer_assign(const Operation& op) {
  if (!op["destination"].producer().is("statistic")) refuse("only a statistic can be assigned to");
  if (op["destination"].shape() != op["x"].shape())
    refuse("cannot assign shape {} to shape {}", to_text(op["x"].shape()), to_text(op["destination"].shape()));
  return {};
}

}  // namespace

OperationKinds state_kinds() {
  return {
      {"input", {}, from_type_and_shape},
      {"parameter", {}, infer_parameter},
      {"statistic", {}, floats},
      {"assign", {{"destination"}, {"x"}}, infer_assign},
      {"carried", {}, floats},
      {"carry", {{"x"}}, [](const Operation&) { return std::vector<Spec>{}; }},
  };
}

Value graph_input(Graph& graph, const std::string& name, const Spec& spec) {
  return graph.add(operation_kind("input"), {}, {{"name", name}, {"type", spec.type}, {"shape", spec.shape}}).result();
}

Value parameter(Graph& graph, const std::string& name, const FileLayout& in_files, const Shape& shape,
                const Initializer& initializer) {
  const Attributes attributes{{"name", name},
                              {"file_shape", in_files.shape},
                              {"is_filter", in_files.is_filter},
                              {"shape", shape},
                              {"initializer", initializer}};
  return graph.add(operation_kind("parameter"), {}, attributes).result();
}

bool is_filter(const Operation& parameter) {
  const auto convolves = [&](const Operation& op) { return convolves_with(op, parameter.result()); };
  const size_t rank = parameter.get<Shape>("file_shape").size();
  return (rank == 4 || (rank == 3 && parameter.result().rank() == 3)) &&
         (parameter.flag("is_filter") || std::ranges::any_of(parameter.graph->operations(), convolves));
}

bool convolves_with(const Operation& op, Value weight) {
  return (op.is("convolution") || op.is("transposed_convolution")) && op["weight"] == weight;
}

Value statistic(Graph& graph, const std::string& name, int64_t count, float value) {
  return graph.add(operation_kind("statistic"), {}, {{"name", name}, {"shape", Shape{count}}, {"value", value}})
      .result();
}

void assign(Value destination, Value x) { x.graph().add(operation_kind("assign"), {destination, x}); }

Value carried(Graph& graph, const std::string& name, const Shape& shape) {
  return graph.add(operation_kind("carried"), {}, {{"name", name}, {"shape", shape}}).result();
}

void carry(const std::string& name, Value x) { x.graph().add(operation_kind("carry"), {x}, {{"name", name}}); }

}  // namespace lockstep

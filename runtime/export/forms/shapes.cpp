// Operations that move, repeat or reduce elements.
#include <algorithm>

#include "runtime/export/forms/forms.hpp"

namespace lockstep {
namespace {

std::vector<OnnxValue> reshape_form(Translation& to, const Operation& op) {
  return plain_result(op, to.reshaped(to.plain(op["x"], onnx_type(op["x"])), to.sizes_of("shape")));
}

// Nothing moves until a reader needs it to.
std::vector<OnnxValue> permute_form(Translation& to, const Operation& op) {
  OnnxValue x = to[op["x"]];
  x.order = permuted(inverse_of(op.get<Shape>("order")), x.order);
  return {x};
}

std::vector<OnnxValue> slice_form(Translation& to, const Operation& op) {
  OnnxValue x = to.settled(op["x"]);
  x.name = to.graph("Slice", {x.name, to.shape(to.sizes_of("begin")), to.shape(to.sizes_of("end")),
                              to.graph.integers({x.place_of(op.integer("axis"))}), to.shape(to.sizes_of("step"))});
  return {x};
}

std::vector<OnnxValue> unslice_form(Translation& to, const Operation& op) {
  OnnxGraph& graph = to.graph;
  OnnxValue x = to.settled(op["x"]);
  const int64_t axis = x.place_of(op.integer("axis")), rank = op["x"].rank();
  const auto padded = [&](const std::string& before, const std::string& after) {
    std::vector<std::string> pads(2 * rank, graph.integers({0}));
    pads[axis] = before;
    pads[rank + axis] = after;
    return graph("Pad", {x.name, graph("Concat", pads, {{"axis", 0}})});
  };
  const auto size = [&](const char* name) { return to.shape(to.sizes_of(name)); };
  if (to.sizes_of("step") == FreeShape{FreeSize{1}}) {
    x.name = padded(size("begin"), graph("Sub", {size("size"), size("end")}));
    return {x};
  }
  // Each place takes an element, or the zero that is put behind the last.
  const std::string places = onnx_range(graph, size("size")), offsets = graph("Sub", {places, size("begin")});
  const std::string is_within =
      graph("And", {graph("GreaterOrEqual", {places, size("begin")}), graph("Less", {places, size("end")})});
  const std::string is_hit = graph("Equal", {graph("Mod", {offsets, size("step")}), graph.integer(0)});
  const std::string sources =
      graph("Where", {graph("And", {is_within, is_hit}), graph("Div", {offsets, size("step")}), graph.integer(-1)});
  x.name = graph("Gather", {padded(graph.integers({0}), graph.integers({1})), sources}, {{"axis", axis}});
  return {x};
}

std::vector<OnnxValue> concatenate_form(Translation& to, const Operation& op) {
  OnnxValue joined{"", to[op["a"]].order, onnx_type(op.result())};
  joined.name =
      to.graph("Concat", {to.as(op["a"], joined.order, joined.type), to.as(op["b"], joined.order, joined.type)},
               {{"axis", joined.place_of(op.integer("axis"))}});
  return {joined};
}

std::vector<OnnxValue> broadcast_form(Translation& to, const Operation& op) {
  const Axes& axes = op.get<Shape>("axes");
  FreeShape part = to.sizes_of("shape");
  for (const int64_t axis : axes) part[axis] = {1};
  std::string x = to.plain(op["x"], onnx_type(op["x"]));
  if (op["x"].shape() != collapsed(op.result().shape(), axes)) x = to.reshaped(x, part);
  return plain_result(op, to.graph("Expand", {x, to.shape(to.sizes_of("shape"))}));
}

// Along `axes` of the ONNX tensor.
std::string reduced(OnnxGraph& graph, const std::string& name, const std::string& x, const Axes& axes, bool keeps) {
  if (axes.empty()) return x;
  if (name == "ReduceSum") return graph(name, {x, graph.integers(axes)}, {{"keepdims", int64_t{keeps}}});
  return graph(name, {x}, {{"axes", axes}, {"keepdims", int64_t{keeps}}});
}

OperationForm reduction(const char* name) {
  return [name](Translation& to, const Operation& op) -> std::vector<OnnxValue> {
    const Axes& axes = op.get<Shape>("axes");
    const Axes order = to[op["x"]].order;
    const OnnxGraph::Type type = onnx_type(op.result());
    const auto along_axes = [&](bool keeps) {
      return reduced(to.graph, name, to.as(op["x"], order, type), permuted(inverse_of(order), axes), keeps);
    };
    if (op.result().shape() == collapsed(op["x"].shape(), axes)) return {{along_axes(true), order, type}};
    Axes left = order;
    std::erase_if(left, [&](int64_t axis) { return std::ranges::count(axes, axis) > 0; });
    if (std::ranges::is_sorted(left) && permuted(op["x"].shape(), left) == op.result().shape())
      return plain_result(op, along_axes(false));
    const std::string kept = to.as({along_axes(true), order, type}, in_order(op["x"].rank()), type);
    return plain_result(op, to.reshaped(kept, to.sizes_of("shape")));
  };
}

}  // namespace

OperationForms shape_forms() {
  return {
      {"reshape", reshape_form},       {"permute", permute_form},         {"slice", slice_form},
      {"unslice", unslice_form},       {"concatenate", concatenate_form}, {"broadcast", broadcast_form},
      {"sum", reduction("ReduceSum")}, {"mean", reduction("ReduceMean")}, {"max", reduction("ReduceMax")},
  };
}

}  // namespace lockstep

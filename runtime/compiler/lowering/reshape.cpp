#include "layers/ops/reductions.hpp"
#include "runtime/compiler/graph/copies.hpp"
#include "runtime/compiler/lowering/rules.hpp"

namespace lockstep {
namespace {

emit::Slice slice_of(const Operation& op) { return {op.get<int64_t>("begin"), op.get<int64_t>("step")}; }

// Always a buffer of its own, which so has a gradient of its own.
std::vector<Buffer> lower_reshape(Lowering& lower, const Operation& op) {
  const Shape& shape = op.result().shape();
  // With the same rows it is a map, which merges with its neighbours. A map would take integers through float32.
  if (op["x"].cols() == op.result().cols() && op["x"].type() != DType::i32)
    return {emit::stretched(lower(op["x"]), op.result().spec(), 1)};
  return {emit::rearrange(lower(op["x"]), {element_count(shape)}, {0}, shape)};
}

std::vector<Buffer> lower_permute(Lowering& lower, const Operation& op) {
  return {emit::rearrange(lower(op["x"]), op["x"].shape(), op.get<Shape>("order"), op.result().shape())};
}

std::vector<Buffer> lower_rearrange(Lowering& lower, const Operation& op) {
  return {emit::rearrange(lower(op["x"]), op.get<Shape>("view"), op.get<Shape>("order"), op.result().shape())};
}

std::vector<Buffer> lower_slice(Lowering& lower, const Operation& op) {
  return {emit::slice(lower(op["x"]), op.integer("axis"), slice_of(op), op.result().shape())};
}

std::vector<Buffer> lower_unslice(Lowering& lower, const Operation& op) {
  return {emit::place({{lower(op["x"]), slice_of(op)}}, op.integer("axis"), op.result().spec())};
}

// What `part` is a broadcast of, if that only repeats each row, as spread() does. Else `part` itself.
Value before_spreading(Value part) {
  const Operation& source = part.producer();
  if (!source.is("broadcast") || part.type() == DType::i32 || source["x"].cols() != part.cols()) return part;
  const std::optional<int> repeat = row_repeat(collapsed(part.shape(), source.get<Shape>("axes")), part.shape());
  return repeat == part.rows() / source["x"].rows() ? source["x"] : part;
}

std::vector<Buffer> lower_concatenate(Lowering& lower, const Operation& op) {
  const int axis = op.integer("axis");
  const auto part = [&](Value x) { return lower(axis + 1 == x.rank() ? before_spreading(x) : x); };
  return {
      emit::place({{part(op["a"]), {0, 1}}, {part(op["b"]), {op["a"].shape()[axis], 1}}}, axis, op.result().spec())};
}

}  // namespace

LoweringRules reshape_rules() {
  return {{"reshape", lower_reshape}, {"permute", lower_permute}, {"rearrange", lower_rearrange},
          {"slice", lower_slice},     {"unslice", lower_unslice}, {"concatenate", lower_concatenate}};
}

}  // namespace lockstep

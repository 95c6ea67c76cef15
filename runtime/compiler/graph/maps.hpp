// Adds element-wise kernels and sums to a kernel graph. None of them leaves a gradient rule.
#pragma once

#include <vector>

#include "kernels/map/map.hpp"
#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep::emit {

// An expression over `domain` that loads each of `inputs` into the register of the same number.
Expression loading(const Spec& domain, const std::vector<Buffer>& inputs);
Buffer evaluate(KernelGraph& graph, const Expression& expression, std::vector<Buffer> inputs, const Spec& result,
                Traversal traversal = Traversal::elements);
// One instruction, on the registers of loading().
Buffer apply(KernelGraph& graph, const Spec& result, const std::vector<Buffer>& inputs, const Instruction& last);

Buffer full(KernelGraph& graph, const Spec& spec, float value);
// Of one shape.
Buffer add(Buffer a, Buffer b);
// A temporary that equals `x`, with zeros in its rows' padding.
Buffer copy(Buffer x);
Buffer cast(Buffer x, DType type);
// A parameter's ready-made copy in the compute type, or any other buffer cast to it.
Buffer working_copy(Buffer x);
// Each row of `x` repeated `repeat` times, and the whole repeated as often as `result` needs.
Buffer stretched(Buffer x, const Spec& result, int repeat);
// Writes `x` into persistent memory.
void assign(Buffer destination, Buffer x);

// These give float32. Each row of `shape` is the sum of a run of consecutive rows.
Buffer sum_rows(Buffer x, const Shape& shape);
inline Buffer sum_all_rows(Buffer x) { return sum_rows(x, {x.cols()}); }
Buffer sum_columns(Buffer x);
// Each row of `parts` holds a tensor of `shape` as it is stored.
Buffer sum_parts(Buffer parts, const Shape& shape);

}  // namespace lockstep::emit

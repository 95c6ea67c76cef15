// Each file of this folder has the rules for one family of operations.
#pragma once

#include "runtime/compiler/graph/gradients.hpp"
#include "runtime/compiler/graph/maps.hpp"
#include "runtime/compiler/lowering/lowering.hpp"

namespace lockstep {

LoweringRules attention_rules();
LoweringRules batch_norm_rules();
LoweringRules convolution_rules();
LoweringRules elementwise_rules();
LoweringRules embedding_rules();
LoweringRules fused_rules();
LoweringRules group_norm_rules();
LoweringRules layer_norm_rules();
LoweringRules linear_rules();
LoweringRules matmul_rules();
LoweringRules pooled_convolution_rules();
LoweringRules pooling_rules();
LoweringRules recurrence_rules();
LoweringRules reduction_rules();
LoweringRules reshape_rules();
LoweringRules softmax_rules();
LoweringRules state_rules();

// Whether the map kernels can read `part`, which has the rank of `whole`, as if it were broadcast. If so, how often
// they repeat each of its rows.
std::optional<int> row_repeat(const Shape& part, const Shape& whole);

// The shape in which a convolution's engine reads its weight. The order of the elements is always the same.
Shape stored_filter_shape(const Operation& convolution, const Target& target);

}  // namespace lockstep

// The ONNX form of each operation that is no composite. Each file of this folder lists those of one family.
#pragma once

#include "kernels/math/activation.cuh"
#include "runtime/export/forms/translation.hpp"

namespace lockstep {

OperationForms operation_forms();

OperationForms elementwise_forms();
OperationForms network_forms();
OperationForms recurrence_forms();
OperationForms shape_forms();
OperationForms source_forms();

// What several families share.

// A result that ONNX holds with its axes in their own order.
std::vector<OnnxValue> plain_result(const Operation& op, const std::string& name);
// kChannelsFirst for any rank.
Axes channels_second(int rank);
std::string onnx_activation(OnnxGraph& graph, Activation kind, const std::string& x);
// A scalar of that type.
std::string onnx_number(OnnxGraph& graph, double value, OnnxGraph::Type type);
// int64 [1], the size of `x` along `axis`
std::string onnx_size(OnnxGraph& graph, const std::string& x, int64_t axis);
// int64 [count], from 0. `count` is int64 [1].
std::string onnx_range(OnnxGraph& graph, const std::string& count);
// lengths [batch, 1] as int64 -> [batch, steps, 1] as booleans. `steps` is int64 [1].
std::string onnx_valid_steps(OnnxGraph& graph, const std::string& lengths, const std::string& steps);

}  // namespace lockstep

// The way from an ONNX file's raw inputs to its first layer.
#pragma once

#include <optional>
#include <string>

#include "runtime/export/onnx_scope.hpp"
#include "runtime/job/job.hpp"

namespace lockstep {

// Of a batch of any size.
OnnxGraph::Dimensions dimensions_of(const Shape& example, bool has_free_steps);

// Names the first feature that float32 would blur, such as a time stamp. If there is one, the input is float64.
std::optional<std::string> feature_past_float32(const Schema& schema);

// Declares the inputs of a model whose first layer takes examples of shape `example`, and prepares them as `predict`
// does. Padding becomes 0, whatever it held.
OnnxFlow add_inputs(const OnnxScope& scope, const Job& job, const Shape& example);

// What the input's columns and the outputs stand for.
Metadata names_of(const Schema& schema);

}  // namespace lockstep

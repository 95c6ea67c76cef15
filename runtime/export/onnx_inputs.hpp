// The way from an ONNX file's raw inputs to its first layer.
#pragma once

#include "runtime/export/onnx_scope.hpp"
#include "runtime/train/job.hpp"

namespace lockstep {

// Of a batch of any size.
OnnxGraph::Dimensions dimensions_of(const Shape& example, bool has_free_steps);

// Declares the inputs of a model whose first layer takes examples of shape `example`, and prepares them as `predict`
// does. Padding becomes 0, whatever it held.
OnnxFlow add_inputs(const OnnxScope& scope, const Job& job, const Shape& example);

// What the input's columns and the outputs stand for.
Metadata names_of(const Schema& schema);

}  // namespace lockstep

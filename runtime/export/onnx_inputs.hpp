// The way from an ONNX file's raw inputs to its first layer.
#pragma once

#include <optional>
#include <string>

#include "runtime/export/forms/translation.hpp"
#include "runtime/job/job.hpp"

namespace lockstep {

// Names the first feature that float32 would blur, such as a time stamp. If there is one, the input is float64.
std::optional<std::string> feature_past_float32(const Schema& schema);

struct OnnxInputs {
  std::vector<OnnxValue> values;  // as model_inputs() lists them
  std::string batch, steps;       // of those, as int64 [1]
  std::string given_steps{};      // the same of the file's input, where that may have none
};

// Declares the inputs of the job's model, which takes examples of shape `example` and was recorded as `saved`, and
// prepares them as `predict` does. Padding becomes 0, whatever it held.
OnnxInputs add_inputs(OnnxGraph& graph, const Job& job, const Shape& example, const SavedGraph& saved);

// What the input's columns and the outputs stand for.
Metadata names_of(const Schema& schema);

}  // namespace lockstep

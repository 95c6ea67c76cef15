// The way from an ONNX file's raw inputs to its first layer.
#pragma once

#include <optional>
#include <string>

#include "runtime/export/forms/translation.hpp"
#include "runtime/export/onnx_names.hpp"
#include "runtime/job/job.hpp"
#include "runtime/saved_model/model_inputs.hpp"

namespace lockstep {

// Names the first feature that float32 would blur, such as a time stamp. If there is one, the input is float64.
std::optional<std::string> feature_past_float32(const Schema& schema);

// Sizes are int64 [1].
struct OnnxInputs {
  std::vector<OnnxValue> values{};  // as ModelInputs adds them
  std::string batch{};
  std::vector<std::string> steps{};        // of those values, for each axis
  std::vector<std::string> given_steps{};  // the same of the file's inputs, where those may have none
};

// Declares the `inputs` of the job's model, which are those of `set` and were recorded with those `axes`, and prepares
// them as `predict` does. Padding becomes 0, whatever it held.
OnnxInputs add_inputs(OnnxGraph& graph, const OnnxNames& names, const Job& job, const DataSet& set,
                      const ModelInputs& inputs, const std::vector<StepAxis>& axes);

}  // namespace lockstep

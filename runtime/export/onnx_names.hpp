// What an ONNX file calls its inputs and outputs, and what it says of their columns.
#pragma once

#include <map>
#include <string>

#include "runtime/formats/models/onnx_graph.hpp"
#include "runtime/job/job.hpp"
#include "runtime/saved_model/model_inputs.hpp"

namespace lockstep {

struct OnnxNames {
  // Reserves them in `graph`, to which nothing has been added.
  OnnxNames(OnnxGraph& graph, const Job& job, const ModelInputs& model_inputs);

  std::map<std::string, std::string> inputs, outputs;  // by the job's names
  std::map<std::string, std::string> lengths;          // by input; empty for one that training had without any
  Names steps;                                         // the dimension for each axis
};

// What the inputs' columns and the outputs stand for.
Metadata metadata_of(const Job& job);

}  // namespace lockstep

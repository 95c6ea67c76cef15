// What the table of layers' ONNX forms shares with the recurrent ones and a transformer's.
#pragma once

#include "layers/catalog/sequence.hpp"
#include "runtime/export/onnx_scope.hpp"

namespace lockstep {

// [1], the number of steps of x [batch, steps, ...]
std::string steps_of(OnnxGraph& graph, const std::string& x);
std::string onnx_activation(OnnxGraph& graph, Activation kind, const std::string& x);
OnnxFlow onnx_recurrent(const OnnxScope& scope, const nn::RecurrentOptions& options, const OnnxFlow& input);
OnnxForms transformer_onnx_forms();

}  // namespace lockstep

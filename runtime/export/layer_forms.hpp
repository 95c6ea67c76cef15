// What the table of layers' ONNX forms shares with the recurrent ones and a transformer's.
#pragma once

#include "layers/catalog/sequence.hpp"
#include "runtime/export/onnx_scope.hpp"

namespace lockstep {

std::string onnx_activation(OnnxGraph& graph, Activation kind, const std::string& x);
OnnxFlow onnx_recurrent(const OnnxScope& scope, const nn::RecurrentOptions& options, const OnnxFlow& input);
OnnxForms transformer_onnx_forms();

}  // namespace lockstep

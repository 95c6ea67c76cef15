#pragma once

#include <map>
#include <string>

#include "runtime/export/forms/translation.hpp"
#include "runtime/export/onnx_scope.hpp"

namespace lockstep {

// Puts one operation in the place of each layer that has a form of its own. Nothing then reads the layer's operations.
class LayerOverrides {
 public:
  explicit LayerOverrides(const OnnxForms& forms) : forms_(forms) {}

  Flows trace(const Layer& model, Graph& graph, const Flows& inputs, const std::vector<std::string>& heads);
  // Adds the form of that operation, which needs this object.
  void add_form(OperationForms& forms) const;

 private:
  std::vector<OnnxValue> translate(Translation& to, const Operation& op) const;

  const OnnxForms& forms_;
  std::map<std::string, Layer> layers_;  // by their full names
};

}  // namespace lockstep

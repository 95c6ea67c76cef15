#include "layers/catalog/activations.hpp"

#include <map>

#include "kernels/core/error.hpp"
#include "layers/ops/elementwise.hpp"

namespace lockstep::nn {
namespace {

using Formulas = std::map<std::string, std::function<Value(Value)>>;

// A row here is a whole activation: its gradient, its fused kernel and its ONNX form follow from the formula.
Formulas composed_activations() {
  return {
      {"elu",
       [](Value x) {
         const Value is_below = less(x, constant_like(x, 0));
         return where(is_below, exp(weigh(is_below, x)) - 1, x);  // the inner mask keeps exp() finite
       }},
      {"mish", [](Value x) { return x * lockstep::activation(Activation::tanh, softplus(x)); }},
      {"softplus", [](Value x) { return softplus(x); }},
  };
}

// With those that recurrent cells and fused kernels compute themselves.
const Formulas& formulas() {
  static const Formulas kAll = [] {
    Formulas all = composed_activations();
    for (const char* name : kActivationNames)
      all[name] = [kind = activation_named(name)](Value x) { return lockstep::activation(kind, x); };
    return all;
  }();
  return kAll;
}

}  // namespace

std::vector<std::string> activation_names() {
  std::vector<std::string> names;
  for (const auto& entry : formulas()) names.push_back(entry.first);
  return names;
}

Layer activation(const std::string& name) {
  const auto entry = formulas().find(name);
  if (entry == formulas().end()) refuse("there is no activation named '{}'", name);
  const auto forward = [entry](const Scope&, const Flow& flow) { return flow.with(entry->second(flow.values)); };
  return {.kind = name, .forward = forward, .takes_any_width = true};
}

Layer activation(Activation kind) { return activation(name_of(kind)); }

Layer exact_gelu() {
  const auto forward = [](const Scope&, const Flow& flow) { return flow.with(lockstep::exact_gelu(flow.values)); };
  return {.kind = "gelu", .forward = forward, .takes_any_width = true};
}

}  // namespace lockstep::nn

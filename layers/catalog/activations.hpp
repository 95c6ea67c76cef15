#pragma once

#include <string>
#include <vector>

#include "kernels/math/activation.cuh"
#include "layers/model/layer.hpp"

namespace lockstep::nn {

std::vector<std::string> activation_names();

// By its name in job files.
Layer activation(const std::string& name);
Layer activation(Activation kind);
inline Layer relu() { return activation(Activation::relu); }
// With the error function, where "gelu" approximates that by tanh.
Layer exact_gelu();

}  // namespace lockstep::nn

#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

Value reshape(Value x, const Shape& shape);

// An image [batch, height, width, channels] in PyTorch's element order, as a tensor of `shape`.
Value channels_first(Value image, const Shape& shape);

Value slice_columns(Value x, int first, int count);
Value concatenate_columns(Value left, Value right);

}  // namespace lockstep

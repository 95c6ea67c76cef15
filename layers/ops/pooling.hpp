#pragma once

#include "layers/ops/window.hpp"

namespace lockstep {

Value max_pool(Value image, const Window& window);
Value average_pool(Value image, const Window& window);

}  // namespace lockstep

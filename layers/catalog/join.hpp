// Several batches as one.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "layers/model/layer.hpp"

namespace lockstep::nn {

enum class Join { concatenate, sum, product };
inline constexpr std::array kJoinNames{"concatenate", "sum", "product"};

struct NamedFlow {
  std::string name;  // for messages
  Flow flow;
};

// Along features or channels, or element by element. A vector for each example is repeated along the steps or pixels
// of the others. A step is valid if it is so in all parts.
Flow join(const std::vector<NamedFlow>& parts, Join kind);

}  // namespace lockstep::nn

#pragma once

#include <map>
#include <memory>
#include <string>

#include "kernels/core/region.hpp"

namespace lockstep {

// What stateful layers keep between the batches of one data set, by name.
struct CarriedStates {
  int micro_batches = 1;
  std::map<std::string, std::shared_ptr<Region>> stores{};
  std::map<std::string, int> units{};  // of each store's rows
};

}  // namespace lockstep

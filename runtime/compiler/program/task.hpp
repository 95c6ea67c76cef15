#pragma once

#include <string>
#include <vector>

#include "kernels/core/region.hpp"

namespace lockstep {

// A graph node that is ready to run: its kernel, where its buffers lie, and what it waits for.
struct Task {
  std::string name;
  Kernel kernel;
  Lane lane = Lane::compute;
  bool needs_rehearsal = false;
  std::string label{};  // for timelines: the name and the layer
  std::vector<Place> reads{}, writes{};
  Place scratch{};
  std::vector<int> waits{};  // earlier tasks on other lanes
};

}  // namespace lockstep

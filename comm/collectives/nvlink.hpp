// Tells GPUs that NVLink joins from those that have only PCIe between them.
#pragma once

#include <string>
#include <vector>

#include "comm/world/world.hpp"

namespace lockstep {

// A GPU, and the far end of each of its active NVLinks. GPUs go by their PCI addresses.
struct GpuWiring {
  static constexpr const char* kSwitch = "switch";
  std::string host, address;
  std::vector<std::string> far_ends;
};

// As the driver reports them. It needs no other GPU to be visible.
std::vector<std::string> nvlink_far_ends(const std::string& address);

// Whether on each host all these GPUs reach each other by NVLink: directly, or through a switch or one of themselves.
bool nvlink_joins(const std::vector<GpuWiring>& gpus);

// Collective: the same for the ranks' GPUs, of which this rank's is at `address`.
bool nvlink_joins(const World& world, const std::string& address);

}  // namespace lockstep

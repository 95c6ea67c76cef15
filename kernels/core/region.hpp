#pragma once

#include <memory>

#include "kernels/core/device.hpp"

namespace lockstep {

// Memory that outlives a step. Graphs refer to it before it exists, so that a job can be sized without allocating.
struct Region {
  size_t bytes = 0;
  MemoryKind kind = MemoryKind::device;
  Memory memory{};

  std::byte* data(Device& device) {
    if (!memory) memory = device.allocate(bytes, kind);
    return memory.get();
  }
};

inline std::shared_ptr<Region> make_region(size_t bytes, MemoryKind kind = MemoryKind::device) {
  return std::make_shared<Region>(Region{bytes, kind});
}

struct Place {
  std::shared_ptr<Region> region;
  size_t offset = 0, bytes = 0;

  bool overlaps(const Place& other) const {
    return region && region == other.region && offset < other.offset + other.bytes && other.offset < offset + bytes;
  }
};

}  // namespace lockstep

// Which kernels must keep their order, from the bytes that they touch.
#pragma once

#include <array>
#include <map>
#include <utility>

#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// Some bytes of a region, or all of a temporary that has no place yet.
struct ByteRange {
  const void* memory;
  size_t begin = 0, end = 1;

  static ByteRange of(const Place& place) { return {place.region.get(), place.offset, place.offset + place.bytes}; }
  static ByteRange of(Buffer value);
};

// The index of a kernel on each lane, or -1.
struct LaneIndices : std::array<int, kLaneCount> {
  LaneIndices() : array{} { fill(-1); }

  int& of(Lane lane) { return (*this)[static_cast<size_t>(lane)]; }
  void advance_to(const LaneIndices& other);
};

// For each byte, the last kernel that wrote it and the last of each lane that has read it since. Whoever follows those
// follows all that touched it before.
class History {
 public:
  // Both note an access by the kernel at `index`, and advance `conflicts` to the kernels that it must follow.
  void read(const ByteRange& bytes, int index, Lane lane, LaneIndices& conflicts);
  void write(const ByteRange& bytes, int index, Lane lane, LaneIndices& conflicts);

 private:
  struct Accesses {
    LaneIndices written, touched;
  };
  using Runs = std::map<size_t, Accesses>;  // of bytes with one history, by their first

  std::pair<Runs::iterator, Runs::iterator> runs_of(const ByteRange& bytes);

  std::map<const void*, Runs> by_memory_;
};

}  // namespace lockstep

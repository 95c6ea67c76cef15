#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace lockstep {

// A run of the flat gradient buffer, in floats.
struct Bucket {
  size_t begin, end;

  size_t size() const { return end - begin; }
  // One of `parts` equal ones.
  Bucket part(int index, int parts) const {
    return {begin + size() / parts * index, begin + size() / parts * (index + 1)};
  }
};

// Cuts [0, end) at some of `starts`, the ascending offsets of the parameters. Backward fills the buffer from its
// end, so that is where the first bucket lies. The first is kept small so that communication starts early.
std::vector<Bucket> plan_buckets(std::span<const size_t> starts, size_t end, size_t bucket_floats);

}  // namespace lockstep

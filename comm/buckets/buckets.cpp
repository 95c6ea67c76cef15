#include "comm/buckets/buckets.hpp"

namespace lockstep {

std::vector<Bucket> plan_buckets(std::span<const size_t> starts, size_t end, size_t bucket_floats) {
  constexpr size_t kFirstBucketShare = 16;
  std::vector<Bucket> buckets;
  for (auto start = starts.rbegin(); start != starts.rend(); ++start) {
    if (end - *start < (buckets.empty() ? bucket_floats / kFirstBucketShare : bucket_floats)) continue;
    buckets.push_back({*start, end});
    end = *start;
  }
  if (end > 0) buckets.push_back({0, end});
  return buckets;
}

}  // namespace lockstep

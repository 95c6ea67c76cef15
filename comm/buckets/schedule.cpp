#include "comm/buckets/schedule.hpp"

#include <algorithm>

namespace lockstep {
namespace {

// A lone rank has buckets only to sum their squares during backward.
constexpr size_t kLoneBucketFloats = size_t{4} << 20U;
// Past this many latencies of transfer, a larger bucket saves next to nothing.
constexpr double kAmpleLatencies = 8;

// A bucket leaves when it is worth its latency, unless the next gradient would be there before that has passed.
std::vector<Bucket> cut_by_cost(const StepCosts& costs, const ExchangeOptions& options) {
  const double latency = options.link.latency();
  // A second collective cannot hide much more than it costs.
  if (options.link.seconds(options.reduction({0, costs.floats}), options.ranks) < 3 * latency)
    return {{0, costs.floats}};
  std::vector<Bucket> buckets;
  size_t end = costs.floats;
  double link_free = 0;
  for (size_t index = costs.starts.size() - 1; index > 0; --index) {
    const Bucket pending{costs.starts[index], end};
    const double transfer = options.link.seconds(options.reduction(pending), options.ranks) - latency;
    const double start = std::max(link_free, costs.ready[index]);
    const bool next_is_near = costs.ready[index - 1] < start + latency;
    if (transfer < latency * (next_is_near ? kAmpleLatencies : 1)) continue;
    buckets.push_back(pending);
    end = pending.begin;
    link_free = start + latency + transfer;
  }
  buckets.push_back({0, end});
  return buckets;
}

std::vector<Bucket> cut(const StepCosts& costs, const ExchangeOptions& options) {
  if (options.ranks > 1 && !options.overlap) return {{0, costs.floats}};
  if (options.ranks > 1 && options.bucket_floats == 0) return cut_by_cost(costs, options);
  return plan_buckets(costs.starts, costs.floats,
                      options.bucket_floats > 0 ? options.bucket_floats : kLoneBucketFloats);
}

std::vector<Bucket> without(const std::vector<Bucket>& buckets, const Bucket& hole) {
  std::vector<Bucket> rest;
  for (const Bucket& bucket : buckets) {
    if (bucket.end > hole.end) rest.push_back({std::max(bucket.begin, hole.end), bucket.end});
    if (bucket.begin < hole.begin) rest.push_back({bucket.begin, std::min(bucket.end, hole.begin)});
  }
  return rest;
}

// Boundaries move up, so that no bucket waits for a later gradient than before.
void divide_among_ranks(ExchangeSchedule& schedule, size_t floats, int ranks) {
  const size_t unit = size_t{kPack} * ranks;
  schedule.remainder = {floats / unit * unit, floats};
  const auto moved = [&](size_t at) { return std::min(round_up(at, unit), schedule.remainder.begin); };
  for (Bucket& bucket : schedule.buckets) bucket = {moved(bucket.begin), moved(bucket.end)};
  std::erase_if(schedule.buckets, [](const Bucket& bucket) { return bucket.size() == 0; });
}

// Follows the link's stream and the device's through a step, as Exchange lays it out.
class StepModel {
 public:
  StepModel(const StepCosts& costs, const ExchangeOptions& options) : costs_(costs), options_(options) {}

  double run(const ExchangeSchedule& schedule) {
    const std::span awaited(schedule.buckets.data(), schedule.awaited);
    const std::span late = std::span(schedule.buckets).subspan(schedule.awaited);
    for (const Bucket& bucket : awaited) {
      wait_for(bucket);
      reduce(bucket);
      link_ += costs_.read_per_float * own(bucket);
    }
    for (const Bucket& bucket : late) {
      wait_for(bucket);
      link_ += costs_.read_per_float * own(bucket);
    }
    if (schedule.has_closing()) send({.count = kPack});
    device_ = std::max(link_, costs_.backward_end);
    double alone = costs_.backward_end;
    for (size_t index = 0; const Bucket& bucket : schedule.buckets) {
      if (index++ >= schedule.awaited) {
        reduce(bucket);
        device_ = std::max(device_, link_);
        link_ += costs_.read_per_float * own(bucket);
      }
      device_ += costs_.update_per_float * own(bucket);
      alone += costs_.update_per_float * own(bucket);
      if (!options_.sharded) continue;
      link_ = std::max(link_, device_);
      send({Collective::Kind::all_gather, bucket.size()});
    }
    for (const Bucket& table : options_.tables) device_ += costs_.update_per_float * own(table);
    const double end = std::max(link_, device_);
    return end + costs_.link_share * std::max(busy_ - (end - alone), 0.0);
  }

 private:
  double own(const Bucket& bucket) const {
    return static_cast<double>(bucket.size()) / (options_.sharded ? options_.ranks : 1);
  }

  void wait_for(const Bucket& bucket) {
    const auto after = std::ranges::upper_bound(costs_.starts, bucket.begin);
    link_ = std::max(link_, costs_.ready[after - costs_.starts.begin() - 1]);
  }

  void send(const Collective& collective) {
    const double seconds = options_.link.seconds(collective, options_.ranks);
    link_ += seconds;
    busy_ += seconds;
  }

  void reduce(const Bucket& bucket) {
    // Narrowing and widening each move 6 bytes of a float.
    if (options_.type == DType::bf16)
      link_ += 1.5 * costs_.read_per_float * (static_cast<double>(bucket.size()) + own(bucket));
    send(options_.reduction(bucket));
  }

  const StepCosts& costs_;
  const ExchangeOptions& options_;
  double link_ = 0, device_ = 0, busy_ = 0;
};

}  // namespace

ExchangeSchedule plan_exchange(const StepCosts& costs, const ExchangeOptions& options) {
  ExchangeSchedule best{cut(costs, options)};
  for (const Bucket& table : options.tables) best.buckets = without(best.buckets, table);
  if (options.sharded) divide_among_ranks(best, costs.floats, options.ranks);
  best.awaited = best.buckets.size();
  best.totals_ride = options.ranks == 1 || (!options.sharded && options.type == DType::f32 && !best.buckets.empty() &&
                                            best.buckets.front().end == costs.floats);
  // Clipping needs the norm of all sums, and so does a rank that holds only a part of them.
  if (options.ranks == 1 || !options.overlap || options.clips || options.sharded) return best;
  double shortest = predict_step(best, costs, options) - options.link.latency();
  for (ExchangeSchedule trial = best; trial.awaited-- > 1;) {
    const double seconds = predict_step(trial, costs, options);
    if (seconds < shortest) best.awaited = trial.awaited;
    shortest = std::min(shortest, seconds);
  }
  return best;
}

double predict_step(const ExchangeSchedule& schedule, const StepCosts& costs, const ExchangeOptions& options) {
  const double paused = options.ranks > 1 ? static_cast<double>(costs.pauses) * options.link.latency() : 0;
  return StepModel(costs, options).run(schedule) + paused;
}

}  // namespace lockstep

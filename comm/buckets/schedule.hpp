// Which gradients travel together and when, and a model of the time that a step then takes. Nothing here is timed,
// so the same job on the same ranks always gets the same schedule, and with it the same bits.
#pragma once

#include <vector>

#include "comm/buckets/buckets.hpp"
#include "comm/collectives/link.hpp"

namespace lockstep {

// A step on one rank alone, in seconds from its start.
struct StepCosts {
  size_t floats = 0;
  std::vector<size_t> starts;  // of the parameters, ascending
  std::vector<double> ready;   // when each one's gradient is written, and those of all after it
  double backward_end = 0;
  double update_per_float = 0, read_per_float = 0;
  double link_share = 0;  // of the device, while a collective runs
  size_t pauses = 0;      // small collectives that the layers themselves wait for
};

struct ExchangeOptions {
  int ranks = 1;
  Link link{};
  DType type = DType::f32;  // of gradients on the link
  bool overlap = true, sharded = false, clips = false;
  size_t bucket_floats = 0;      // 0: by cost
  std::vector<Bucket> tables{};  // these travel as touched rows, and are in no bucket

  Collective reduction(const Bucket& bucket) const {
    return {sharded ? Collective::Kind::reduce_scatter : Collective::Kind::all_reduce, bucket.size(), type};
  }
};

struct ExchangeSchedule {
  std::vector<Bucket> buckets;  // in the order of travel
  // The decision to update waits for so many of them. The others travel while those are updated.
  size_t awaited = 0;
  Bucket remainder{};        // of sharded weights: the last few, which do not divide among the ranks
  bool totals_ride = false;  // in the first bucket

  // Whether a small all-reduce, with the totals or the squares of unreduced gradients, precedes the decision.
  bool has_closing() const { return !totals_ride || awaited < buckets.size(); }
};

ExchangeSchedule plan_exchange(const StepCosts& costs, const ExchangeOptions& options);

// The seconds of a step on `options.ranks` ranks, each with `costs`. Touched rows are left out.
double predict_step(const ExchangeSchedule& schedule, const StepCosts& costs, const ExchangeOptions& options);

}  // namespace lockstep

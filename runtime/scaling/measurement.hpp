// How a job runs on one set of ranks, and how it would on more.
#pragma once

#include <string>
#include <vector>

#include "comm/timing.hpp"
#include "runtime/job/job.hpp"

namespace lockstep {

struct RankTime {
  std::string host;
  double alone_ms = 0;  // a step of its share, with no link
};

// From the model of a step, for the same batch per rank. Not a measurement.
struct Projection {
  std::string link;
  Link figures{};
  int ranks = 0;
  double step_ms = 0, efficiency = 0;
};

struct Measurement {
  int ranks = 1, batch = 0;
  std::string job, precision;  // the job by its file
  int64_t parameters = 0;
  std::string device, processor;  // the root's
  bool emulated = false;
  double step_ms = 0, examples_per_s = 0;
  double alone_ms = 0;          // the slowest rank's
  double communication_ms = 0;  // the step's collectives with nothing beside them
  double exposed_ms = 0, hidden_ms = 0;
  double predicted_ms = 0;  // by the model, from the step alone and `link`
  int straggler = -1;
  size_t optimizer_bytes = 0;  // per rank
  Link link{};                 // measured, unless emulated
  std::vector<RankTime> by_rank;
  std::vector<std::string> collectives;
  std::vector<SizeTiming> all_reduce, reduce_scatter, all_gather;
  std::vector<Projection> projections;  // from one rank only
};

// Collective. Times steps without the link, then with it. `emulated_ranks`, unless 0, gives a lone rank the link of
// that many.
Measurement measure_scaling(Rank& rank, Job job, int emulated_ranks);

// The rank that is much slower than the usual one of the others, or -1.
int find_straggler(const std::vector<RankTime>& by_rank);

}  // namespace lockstep

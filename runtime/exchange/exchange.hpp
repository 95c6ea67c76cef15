#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "comm/buckets/schedule.hpp"
#include "kernels/update/update.cuh"
#include "runtime/exchange/rate_table.hpp"
#include "runtime/exchange/step_sums.hpp"
#include "runtime/exchange/touched_rows.hpp"
#include "runtime/replica/replica.hpp"

namespace lockstep {

// The way from each rank's gradients to the same new weights on all: its schedule, its buffers and the optimizer's
// state. All programs of a job share one.
class Exchange {
 public:
  Exchange(Replica& replica, int total_steps);

  StepSums& sums() { return sums_; }
  const StepSums& sums() const { return sums_; }
  const std::shared_ptr<Region>& state() const { return state_; }
  const std::shared_ptr<Region>& records() const { return records_; }
  // Each holds own_part() of a buffer that mirrors the trainable weights.
  const std::vector<std::shared_ptr<Region>>& moments() const { return moments_; }
  size_t optimizer_bytes() const { return moments_.empty() ? 0 : moments_.size() * moments_.front()->bytes; }

  // What to send in place of `gradient`, if that is less. The first program decides for all.
  std::optional<TouchedRows> as_rows(const Parameter& table, Buffer gradient);
  // Ends `graph`, whose backward pass has written all gradients but those of `tables`.
  void append(KernelGraph& graph, Buffer cursor, const std::vector<TouchedRows>& tables);
  // Before the programs are loaded: takes the buffers that travel from the link.
  void allocate();

  // These describe the first program.
  const ExchangeOptions& options() const { return options_; }
  const ExchangeSchedule& schedule() const { return schedule_; }
  const StepCosts& estimated_costs() const { return costs_; }
  const std::vector<Collective>& collectives() const { return collectives_; }

  std::vector<float> own_part(std::span<const float> whole) const;
  // The reverse, from the parts of all ranks in a row.
  std::vector<float> join_parts(std::span<const float> parts) const;

 private:
  friend class StepEnding;

  // The runs of the trainable weights that `rank` updates, in the order in which its moments lie.
  std::vector<Bucket> held_by(int rank) const;
  void plan(const KernelGraph& graph);

  Replica& replica_;
  Communicator* link_;
  int total_steps_;
  ExchangeOptions options_;
  bool is_planned_ = false;
  StepCosts costs_;
  ExchangeSchedule schedule_;
  std::vector<Collective> collectives_;

  StepSums sums_{replica_.parameters};
  std::shared_ptr<Region> bf16_gradients_ = make_region(0);
  std::map<std::pair<std::string, DType>, std::shared_ptr<Region>> gathered_;  // tokens and rows, by table
  std::vector<std::shared_ptr<Region>> moments_;
  RateTable rates_{replica_.job, replica_.parameters};
  std::shared_ptr<Region> state_ = make_region(sizeof(UpdateState));
  std::shared_ptr<Region> records_ = make_region(kStepRecords * sizeof(StepRecord), MemoryKind::host);
};

// For a run of `settings` on `ranks` ranks that `link` joins.
ExchangeOptions exchange_options(const TrainSettings& settings, int ranks, const Link& link);

}  // namespace lockstep

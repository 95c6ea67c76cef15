#pragma once

#include <atomic>
#include <chrono>
#include <future>

#include "kernels/system/worker.hpp"
#include "runtime/run_folder/run_folder.hpp"
#include "runtime/train/checkpoints/snapshot.hpp"

namespace lockstep {

// Saves a run. Training pauses only for the copy to host memory; a thread compares the replicas and writes.
class Checkpointer {
 public:
  // Collective. Only the root has a `folder`, if the run has one.
  Checkpointer(Plan& plan, RunFolder* folder, Facts identity);

  // Whether this rank wants all to call save(): it is time, or they must learn that saving has failed or will.
  bool wants_save();
  // Remembers the present weights as the best. The next save writes them.
  void keep_best();
  // Collective. Gives the replica those weights, also if an earlier start found them. Returns whether there are any.
  bool adopt_best();
  // Collective, with no step under way. The final state also becomes the run's weights.
  void save(const RunState& run);
  // Collective. Returns once the last save is on the disk, or throws its error on every rank.
  void wait();
  // What saving has cost, for the root to show.
  std::string summary() const;

 private:
  using Clock = std::chrono::steady_clock;

  void write(Snapshot snapshot, const HostWeights& best);

  Plan& plan_;
  RunFolder* folder_;
  Facts identity_;
  bool goes_by_clock_;  // a program that gives the batches has state of its own, and so chooses when to save
  Clock::time_point next_save_, next_look_at_folder_;
  int saves_ = 0;
  Clock::duration paused_{};
  Region best_;
  bool has_new_best_ = false;

  World writers_;
  std::future<void> written_;
  std::atomic<bool> has_failed_ = false;
  Worker writer_;
};

}  // namespace lockstep

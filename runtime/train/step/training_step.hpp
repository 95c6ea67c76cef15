#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/update/update.cuh"
#include "runtime/compiler/program/program.hpp"
#include "runtime/data/loading/widths.hpp"
#include "runtime/exchange/exchange.hpp"
#include "runtime/replica/pass.hpp"
#include "runtime/train/step/term_counter.hpp"
#include "runtime/train/step/trace.hpp"

namespace lockstep {

struct FinishedStep {
  int step;  // counted from 0
  StepRecord record;
};

// Gather, forward, backward, all-reduce and update, planned as one program. The host runs a few steps ahead of
// the device and reads each step's record that much later.
class TrainingStep {
 public:
  TrainingStep(Replica& replica, bool resident);

  Loader& loader() { return loader_; }
  // With that of the counter, if there is one.
  std::vector<Loader*> loaders();
  int total_steps() const { return total_steps_; }
  const std::vector<LayerSummary>& summary() const { return summary_; }
  const DataRules& rules() const { return rules_; }
  std::vector<Program*> programs();
  // The one that ends a step of the widest batches.
  Program& final_program() { return *by_width_.front().final; }

  Exchange& exchange() { return exchange_; }
  // Collective, once the programs are loaded.
  void capture();
  // Collective, once the programs are captured.
  void start_trace(const std::filesystem::path& path);

  // From now on, a batch that a rank cannot read voids its step and all later ones, on every rank, and the loader holds
  // the error. Their records say so.
  void outlast_read_errors();
  // Enqueues a step. Once enough are under way, waits for the oldest and returns it: the same one on every rank.
  std::optional<FinishedStep> launch(const Requests& requests = {});
  // Short steps are held back to share a launch. After this, work on the compute lane comes after all of them.
  void enqueue_held_steps();
  size_t under_way() const { return under_way_.size(); }
  // Waits for the oldest step under way, if any.
  std::optional<FinishedStep> finish_oldest();

  // These need all steps to have finished.
  UpdateState update_state();
  void set_update_state(const UpdateState& state);
  // Puts the carried states back to what they were before `step`, which is all that void steps change in a checkpoint.
  void rewind(int step);
  // Collective. Takes `step` once more, and returns the first parameter whose gradient is not finite.
  const Parameter& find_bad_gradient(int step);

 private:
  struct Programs {
    std::unique_ptr<Program> accumulating;  // for each micro-batch but the last
    std::unique_ptr<Program> final;
  };

  std::unique_ptr<Program> plan(int width, bool is_final);
  void ask(int step, const Requests& requests);
  std::byte* carried_before(int step, const std::string& name);
  void enqueue(int step);
  void end_launch();

  Replica& replica_;
  Loader loader_;
  int total_steps_;
  std::vector<LayerSummary> summary_;
  DataRules rules_;

  Exchange exchange_;
  std::shared_ptr<Region> requests_ = make_region(kStepRecords * sizeof(Requests), MemoryKind::host);
  Widths widths_;
  std::shared_ptr<Region> counts_;
  std::unique_ptr<TermCounter> counter_;  // or null
  std::vector<Programs> by_width_;
  std::optional<Trace> trace_;
  // A void step still moves the carried states on, so there is a copy from before each step under way.
  std::map<std::string, Region> carried_copies_;

  // A launch leaves a GPU idle for a moment, so the shortest steps are held until there are several.
  int steps_per_launch_ = 1, held_ = 0;
  struct UnderWay {
    int step;
    Event* end;  // null while it is held
  };
  std::vector<std::unique_ptr<Event>> step_ends_;
  std::deque<UnderWay> under_way_;
};

}  // namespace lockstep

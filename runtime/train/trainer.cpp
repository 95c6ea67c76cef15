#include "runtime/train/trainer.hpp"

#include "kernels/core/error.hpp"
#include "runtime/process/stop_signals.hpp"
#include "runtime/replica/weight_files.hpp"
#include "runtime/saved_model/saved_model.hpp"
#include "runtime/train/run_report.hpp"
#include "runtime/train/step/identity.hpp"
#include "runtime/train/training_loop.hpp"

namespace lockstep {
namespace {

enum class Start { afresh, from_checkpoint, not_at_all };

Start start_without_checkpoint(RunFolder& folder) {
  const std::string path = folder.path().string();
  if (folder.has_weights() && folder.has_same_job_file()) return Start::not_at_all;
  if (folder.has_weights()) {
    refuse("{} holds the weights of a different job, and no checkpoint to go on from; choose another run folder", path);
  }
  if (!folder.checkpoints().files().empty()) {
    refuse("every checkpoint in {} is damaged; restore one, or remove them to train from the start",
           folder.checkpoints().path().string());
  }
  return Start::afresh;
}

// What the root makes of the folder. Changes nothing in it.
Start choose_start(Plan& plan, RunFolder& folder, Facts& identity, Snapshot& snapshot) {
  const std::optional<Checkpoint> checkpoint = folder.checkpoints().newest();
  if (!checkpoint) return start_without_checkpoint(folder);
  const std::string path = folder.path().string();
  keep_initialization(identity, checkpoint->job);
  if (const std::string found = differences(identity, checkpoint->job, "in its checkpoint"); !found.empty())
    refuse("{} holds the run of a different job: {}. Undo that, or choose another run folder", path, found);
  snapshot = from_checkpoint(plan, *checkpoint);
  const RunState& state = snapshot.run;
  const int total = plan.step().total_steps();
  if (state.steps_done > total) {
    refuse("{} has reached step {}, but this job ends at step {}; raise train.epochs or choose another run folder",
           path, state.steps_done, total);
  }
  const bool is_over = state.steps_done == total || state.has_stopped_early(plan.replica().job.settings);
  return is_over && state.is_final && folder.has_weights() && folder.has_report() ? Start::not_at_all
                                                                                  : Start::from_checkpoint;
}

}  // namespace

void train(const Rank& rank, const Job& job, const std::filesystem::path& folder) {
  const World& world = rank.world;
  const StopSignals signals;
  const Watchdog::Phase preparing(world.watchdog(), kPreparing);
  bool resumes = false;  // only the root's matters
  world.together([&] { resumes = world.is_root() && has_begun(folder); });
  Plan plan(rank, job, resumes);
  Facts identity = identity_of(plan);
  std::unique_ptr<RunFolder> run;
  Snapshot snapshot;
  Start start{};
  world.together([&] {
    if (!world.is_root()) return;
    run = std::make_unique<RunFolder>(folder, job.text);
    start = choose_start(plan, *run, identity, snapshot);
    if (start == Start::afresh && resumes) fail("the run in {} was removed while this job started", folder.string());
    if (start == Start::not_at_all) fmt::print("{} already holds this job's finished run\n", folder.string());
  });
  world.broadcast(std::as_writable_bytes(std::span(&start, 1)));
  if (start == Start::not_at_all) return;

  foresee_report(plan.replica());
  plan.start(snapshot.tuning);
  const RunState state = start == Start::afresh ? RunState{} : restore_snapshot(plan, std::move(snapshot));
  world.together([&] {
    if (run) run->begin(job.vocabulary.get(), state);
    if (run) update_saved_model(job, run->destination(RunFolder::kSavedModelFile));
  });
  Checkpointer checkpointer(plan, run.get(), identity);
  if (!TrainingLoop(plan, run.get(), checkpointer, state).run()) throw Stopped();
  const bool has_best = job.keeps_best() && checkpointer.adopt_best();
  write_report(plan, run.get());
  if (run) {
    fmt::print("The weights{} are in {}, beside {}\n", has_best ? " of the best epoch" : "",
               (folder / (has_best ? RunFolder::kBestWeightsFile : RunFolder::kWeightsFile)).string(),
               RunFolder::kReportFile);
  }
}

}  // namespace lockstep

#include "runtime/train/run_start.hpp"

#include <nlohmann/json.hpp>

#include "kernels/core/error.hpp"
#include "runtime/train/step/identity.hpp"
#include "runtime/train/training_loop.hpp"

namespace lockstep {
namespace {

// The text of changes.jsonl. Checkpoints carry it, so a change that no checkpoint has seen is forgotten with its steps.
constexpr const char* kChangesFact = "the changes on resuming";

bool is_about_the_rate(const std::string& name) {
  return name == "schedule" || name.starts_with("schedule.") ||
         (name.starts_with("optimizer.") && name.ends_with(".lr"));
}

struct Change {
  std::string key, from, to;
};

// Makes `saved` agree with `identity` on the rate and the schedule, and returns what that took.
std::vector<Change> change_rate(const Facts& identity, Facts& saved) {
  std::vector<Change> changes;
  for (auto& [name, value] : saved) {
    const auto now = identity.find(name);
    if (is_about_the_rate(name) && now != identity.end() && now->second != value)
      changes.push_back({name, std::exchange(value, now->second), now->second});
  }
  return changes;
}

nlohmann::ordered_json number_or_text(const std::string& text) {
  auto number = nlohmann::ordered_json::parse(text, nullptr, false);
  return number.is_number() ? number : nlohmann::ordered_json(text);
}

void take_effect(const Change& change, Start& start, Facts& identity) {
  Snapshot& snapshot = start.snapshot;
  if (change.key == "schedule") {  // the cuts of a plateau end with it
    snapshot.update.plateau_factor = 1;
    snapshot.run.plateau = {};
  }
  const nlohmann::ordered_json line{{"step", snapshot.run.steps_done},
                                    {"key", change.key},
                                    {"from", number_or_text(change.from)},
                                    {"to", number_or_text(change.to)}};
  identity[kChangesFact] += line.dump() + "\n";
  start.notices.push_back(fmt::format("{} changes from {} to {} after step {}; the optimizer's state is kept",
                                      change.key, change.from, change.to, snapshot.run.steps_done));
}

// The first release, which knew no train.freeze, saved every parameter of rank 4 as it did a convolution's filters.
void check_element_order(const Parameters& parameters, const Facts& saved, const std::string& path) {
  if (saved.contains("train.freeze")) return;
  for (const Parameter& parameter : parameters.all()) {
    const Shape& shape = parameter.shape;
    if (shape.size() != 4 || parameter.is_filter || shape[1] == 1 || shape[2] * shape[3] == 1) continue;
    refuse(
        "{} is a run of an earlier version, which saved the elements of {} in another order; to go on with it, give "
        "the shape twice: scope.parameter(name, shape, shape, initializer)",
        path, parameter.name);
  }
}

Start::Kind start_without_checkpoint(RunFolder& folder) {
  const std::string path = folder.path().string();
  if (RunFolder::has_folds(path)) refuse("{} holds the run of a job with folds; choose another run folder", path);
  if (folder.has_weights() && folder.has_same_job_file()) return Start::Kind::already_finished;
  if (folder.has_weights()) {
    refuse("{} holds the weights of a different job, and no checkpoint to go on from; choose another run folder", path);
  }
  if (!folder.checkpoints().files().empty()) {
    refuse("every checkpoint in {} is damaged; restore one, or remove them to train from the start",
           folder.checkpoints().path().string());
  }
  return Start::Kind::afresh;
}

}  // namespace

Start choose_start(Plan& plan, RunFolder& folder, Facts& identity) {
  std::optional<Checkpoint> checkpoint = folder.checkpoints().newest();
  if (!checkpoint) return {start_without_checkpoint(folder)};
  const std::string path = folder.path().string();
  check_element_order(plan.replica().parameters, checkpoint->job, path);
  add_later_defaults(checkpoint->job);
  keep_initialization(identity, checkpoint->job);
  const std::vector<Change> changes = change_rate(identity, checkpoint->job);
  if (const std::string found = differences(identity, checkpoint->job, "in its checkpoint"); !found.empty())
    refuse("{} holds the run of a different job: {}. Undo that, or choose another run folder", path, found);
  Start start{Start::Kind::from_checkpoint, from_checkpoint(plan, *checkpoint)};
  const RunState& state = start.snapshot.run;
  const int total = plan.step().total_steps();
  if (state.steps_done > total) {
    refuse("{} has reached step {}, but this job ends at step {}; raise train.epochs or choose another run folder",
           path, state.steps_done, total);
  }
  const bool has_ended = is_over(state, plan.replica().job.settings, total);
  if (has_ended && !changes.empty()) {
    refuse(
        "{} is {} here, but the run in {} has ended at step {} with {}; raise {} to go on with the change, or choose "
        "another run folder",
        changes[0].key, changes[0].to, path, state.steps_done, changes[0].from,
        state.steps_done == total ? "train.epochs or train.steps" : "train.early_stop.patience");
  }
  if (checkpoint->job.contains(kChangesFact)) identity[kChangesFact] = checkpoint->job.at(kChangesFact);
  for (const Change& change : changes) take_effect(change, start, identity);
  if (has_ended && state.is_final && folder.has_weights() && folder.has_report())
    start.kind = Start::Kind::already_finished;
  return start;
}

void write_changes(RunFolder& folder, const Facts& identity) {
  const Destination file = folder.destination(RunFolder::kChangesFile);
  if (identity.contains(kChangesFact)) return write_file(file, identity.at(kChangesFact));
  std::filesystem::remove(file.path);
}

}  // namespace lockstep

#include "runtime/train/step/plan.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/data/loading/given_batches.hpp"
#include "runtime/data/schema/weights.hpp"
#include "runtime/replica/kernel_choice.hpp"
#include "runtime/replica/share_of_data.hpp"
#include "runtime/train/step/identity.hpp"
#include "runtime/weights/initial_weights.hpp"

namespace lockstep {
namespace {

void check_is_like_training(const Job& job, const DataSet& other, const std::string& input) {
  const DataSet set = other.of_input(input), train = job.train.of_input(input);
  const Shape shape = set.input->example_shape(), trained = train.input->example_shape();
  if (!job.accepts(shape, trained, input)) {
    refuse("{} has examples of shape {}, but those of {} have shape {}", set.name(), to_text(shape), train.name(),
           to_text(trained));
  }
  if (train.length && !set.length && job.schema.format > 1) {
    refuse("{} has no lengths, but the training set has, so its padding would count as data; give it `length` too",
           set.name());
  }
}

void check_sets(const Job& job) {
  const std::vector<Head> heads = job.all_heads();
  if (!job.train || !job.model.forward || std::ranges::any_of(heads, [](const Head& head) { return !head.loss.score; }))
    refuse("a job needs training data, a model and a loss");
  if (job.loss.score && !job.heads.empty()) refuse("a job takes either a loss or heads, not both");
  for (const Head& head : heads) {
    if (!(head.loss.scale >= 0)) refuse("the scale of a loss must be 0 or more, not {}", head.loss.scale);
    if (std::ranges::count(heads, head.name, &Head::name) > 1) refuse("two heads are named {}", shown(head.name));
  }
  for (const DataSet* set : {&job.train, &job.valid, &job.test}) {
    if (!*set) continue;
    if (heads.size() > 1 && set->target)
      refuse("the job has {} heads, but {} has one target; give `targets` by their names", heads.size(), set->name());
    for (const std::string& input : job.train.input_names()) check_is_like_training(job, *set, input);
  }
  // A step sees cut sequences, which may fit together where the whole ones do not.
  if (job.train.inputs.size() > 1) const ExampleTrace whole(job, job.train);
}

}  // namespace

Plan::Plan(const Rank& rank, const Job& job, bool resumes) {
  const Watchdog::Phase preparing(rank.world.watchdog(), kPreparing);
  rank.world.together([&] {
    if (job.settings.timeout >= 1) rank.world.watchdog().set_timeout(job.settings.timeout);
    check_sets(job);
    resident_ = has_room_for(rank, job, {job.train, job.valid, job.test});
    build(rank, job);
    const size_t room = rank.device->free_bytes() / rank.ranks_in_memory();
    if (device_bytes() > room && std::exchange(resident_, false)) build(rank, job);
    if (device_bytes() > room) {
      refuse(
          "too little {} memory: the job needs {} per rank, and {} has {} free for each; set train.micro_batch, or "
          "lower train.batch or the model's size",
          rank.device->kind() == DeviceKind::cuda ? "GPU" : "host", bytes_to_text(device_bytes()), rank.device->name(),
          bytes_to_text(room));
    }
  });
  // Where the data lies decides how far a host runs ahead, and so at which step it learns of a request to stop or save.
  double streaming_ranks = resident_ ? 0 : 1;
  rank.world.sum({&streaming_ranks, 1});
  rank.world.together([&] {
    if (streaming_ranks > 0 && std::exchange(resident_, false)) build(rank, job);
    check_settings(job.settings);
    check_data("train", job.train, step_->rules());
    if (valid_) check_data("valid", job.valid, valid_->rules());
    if (test_) check_data("test", job.test, test_->rules());
    if (rank.world.is_root() && !resumes) initial_weights_ = initial_weights(replica_->parameters, job.settings);
  });
  check_ranks_agree(*this);
}

void Plan::check_settings(const TrainSettings& settings) const {
  if (settings.log_every < 1) refuse("train.log_every must be at least 1");
  if (!(settings.timeout >= 1)) refuse("train.timeout must be at least 1");
  if (settings.valid_every < 0) refuse("train.valid_every must be at least 1");
  if (settings.valid_every > 0 && !valid_) refuse("train.valid_every needs a validation set; add data.valid");
  if (!settings.early_stop) return;
  if (settings.early_stop->patience < 1) refuse("train.early_stop.patience must be at least 1");
  std::vector<std::string> known{"loss"};
  for (const auto& entry : valid_ ? valid_->offered().named("valid") : NamedValues{}) known.push_back(entry.first);
  if (std::ranges::count(known, settings.early_stop->metric) == 0) {
    refuse("train.early_stop.metric is '{}', but this job only has {}{}", settings.early_stop->metric,
           fmt::join(known, ", "), valid_ ? "" : "; add data.valid");
  }
}

void Plan::check_data(const std::string& name, const DataSet& set, const DataRules& rules) {
  auto parts = rules.check(replica_->rank.world);
  if (replica_->job.schema.format > 1 && given_input(set) == nullptr) check_weighs_something(set);
  for (const auto& [role, column] : set.roles()) {
    if (column) part_checksums_[fmt::format("data.{}.{}", name, role)] = parts[column];  // empty if nothing reads it
  }
}

void Plan::build(const Rank& rank, const Job& job) {
  replica_ = std::make_unique<Replica>(rank, job);
  step_ = std::make_unique<TrainingStep>(*replica_, resident_);
  if (job.valid) valid_ = std::make_unique<Evaluator>(*replica_, job.valid, resident_);
  if (job.test) test_ = std::make_unique<Evaluator>(*replica_, job.test, resident_);
}

void Plan::start(const Tuning& kept) {
  const Watchdog::Phase preparing(replica_->rank.world.watchdog(), kPreparing);
  replica_->tuning = choose_kernels(replica_->rank, kept);
  replica_->rank.world.together([&] {
    step_->exchange().allocate();
    std::ranges::for_each(step_->loaders(), &Loader::load);
    for (Evaluator* evaluator : evaluators()) evaluator->loader().load();
    replica_->load(programs());
  });
  replica_->weights.adopt(std::move(initial_weights_));
  step_->set_update_state({});
  step_->loader().seek(0);
  const Watchdog::Phase rehearsing(replica_->rank.world.watchdog(), kRehearsing);
  step_->capture();
  for (Evaluator* evaluator : evaluators()) {
    for (Program* program : evaluator->programs()) program->capture();
  }
  if (const auto& path = replica_->job.settings.trace_file; !path.empty()) step_->start_trace(path);
}

size_t Plan::device_bytes() const { return lockstep::device_bytes(programs()); }

std::vector<Evaluator*> Plan::evaluators() const {
  std::vector all{valid_.get(), test_.get()};
  std::erase(all, nullptr);
  return all;
}

std::vector<Program*> Plan::programs() const {
  std::vector<Program*> all = step_->programs();
  for (Evaluator* evaluator : evaluators()) std::ranges::copy(evaluator->programs(), std::back_inserter(all));
  return all;
}

}  // namespace lockstep

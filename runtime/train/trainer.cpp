#include "runtime/train/trainer.hpp"

#include <algorithm>
#include <optional>

#include "kernels/core/error.hpp"
#include "kernels/system/warnings.hpp"
#include "runtime/inference/batch_predictor.hpp"
#include "runtime/preparation/preparation.hpp"
#include "runtime/replica/named_weights.hpp"
#include "runtime/saved_model/saved_model.hpp"
#include "runtime/train/run_report.hpp"
#include "runtime/train/run_start.hpp"
#include "runtime/train/step/identity.hpp"
#include "runtime/train/training_loop.hpp"
#include "runtime/weights/initial_weights.hpp"
#include "runtime/weights/weight_files.hpp"

namespace lockstep {
namespace {

// For a mistake that all ranks make alike.
void require(bool condition, const char* message) {
  if (!condition) throw SharedError(message, true);
}

// Given batches make one endless epoch.
void check_needs_no_epochs(const Job& job) {
  const TrainSettings& settings = job.settings;
  const ScheduleKind schedule = job.schedule.kind;
  if (job.train) refuse("a trainer takes either job.train or a BatchShape, not both");
  if (settings.batch < 1) refuse("train.batch must be at least 1");
  if (settings.epochs > 0) refuse("a program's own batches have no epochs; set train.steps, or neither");
  if (job.model.is_stateful)
    refuse("a stateful layer continues the sequences of a data set, and cannot take a program's own batches");
  if (schedule == ScheduleKind::exponential)
    refuse("the exponential schedule counts epochs, which a program's own batches do not have; choose another");
  if ((schedule == ScheduleKind::plateau || settings.early_stop) && settings.valid_every == 0)
    refuse("without epochs, early stopping and the plateau schedule need train.valid_every");
  if (settings.early_stop && settings.early_stop->metric == "loss")
    refuse("without epochs, early stopping cannot watch the training loss; choose a figure of the validation set");
  if (settings.steps == 0 && schedule != ScheduleKind::constant && schedule != ScheduleKind::plateau)
    refuse("this schedule spans the whole run, so it needs train.steps");
}

}  // namespace

// A run from the opening of its folder to its end.
class Trainer::Run {
 public:
  Run(const Rank& owner, Job planned, const BatchShape* shape, const TrainerOptions& options);
  Run(const Run&) = delete;
  Run& operator=(const Run&) = delete;
  ~Run();

  // Refuses a run that cannot take or save another step.
  TrainingLoop& training();
  // With its present weights on the device.
  Replica& replica();
  void step();
  void finish();

  const Rank& rank;
  Job job;
  const std::filesystem::path path;
  EventRelay events;
  std::optional<GivenBatches> batches;
  std::unique_ptr<Plan> plan;
  std::unique_ptr<RunFolder> folder;  // on the root
  std::unique_ptr<Checkpointer> checkpointer;
  std::unique_ptr<TrainingLoop> loop;  // empty if the folder held the finished run
  std::optional<BatchPredictor> predictor;
  int earlier_steps = 0;
  bool is_finished = false;

 private:
  void plan_for_batches(const BatchShape& shape);
  void begin(Start start, const Facts& identity);
  std::filesystem::path result_file(bool is_best) const {
    return path / (is_best ? RunFolder::kBestWeightsFile : RunFolder::kWeightsFile);
  }

  bool is_on_device_ = false;
};

Trainer::Run::Run(const Rank& owner, Job planned, const BatchShape* shape, const TrainerOptions& options)
    : rank(owner), job(std::move(planned)), path(options.folder), events(options.sink) {
  const World& world = rank.world;
  const Watchdog::Phase preparing(world.watchdog(), kPreparing);
  bool resumes = false;  // only the root's matters
  world.together([&] {
    if (shape != nullptr) plan_for_batches(*shape);
    resumes = world.is_root() && !path.empty() && has_begun(path);
  });
  plan = std::make_unique<Plan>(rank, job, resumes);
  Facts identity = identity_of(*plan);
  Start start;
  world.together([&] {
    if (!world.is_root() || path.empty()) return;
    folder = std::make_unique<RunFolder>(path, job.text);
    start = choose_start(*plan, *folder, identity);
    if (start.kind == Start::Kind::afresh && resumes)
      fail("the run in {} was removed while this job started", path.string());
    // Earlier versions left a finished run without either file.
    if (start.kind == Start::Kind::already_finished && !folder->describes_its_model())
      update_saved_model(job, folder->destination(RunFolder::kSavedModelFile));
  });
  earlier_steps = start.snapshot.run.steps_done;
  world.broadcast(std::as_writable_bytes(std::span(&start.kind, 1)));
  world.broadcast(std::as_writable_bytes(std::span(&earlier_steps, 1)));
  is_finished = start.kind == Start::Kind::already_finished;
  if (is_finished) {
    events.say(fmt::format("{} already holds this job's finished run", path.string()));
  } else {
    begin(std::move(start), identity);
  }
}

// Steps under way still use the memory.
Trainer::Run::~Run() {
  try {
    rank.device->finish();
  } catch (const std::exception& error) {
    warn(error.what());
  }
}

void Trainer::Run::plan_for_batches(const BatchShape& shape) {
  check_needs_no_epochs(job);
  const auto valid_target = [&](const std::string& target) {
    const Head* head = find_part(job.heads, job.heads.size() == 1 ? "" : target);
    const Loss& loss = head != nullptr ? head->loss : job.loss;
    return std::clamp(0.0F, loss.least_target, loss.greatest_target);
  };
  job.train = batches.emplace(shape, job.settings.batch, valid_target).set();
  job.settings.shuffle = false;
  if (job.settings.steps == 0) job.settings.steps = kEndlessSteps;
}

void Trainer::Run::begin(Start start, const Facts& identity) {
  if (!path.empty()) foresee_report(plan->replica());
  plan->start(start.snapshot.tuning);
  is_on_device_ = true;
  const RunState state =
      start.kind == Start::Kind::afresh ? RunState{} : restore_snapshot(*plan, std::move(start.snapshot));
  rank.world.together([&] {
    if (!folder) return;
    folder->begin(job.vocabulary.get(), state);
    update_saved_model(job, folder->destination(RunFolder::kSavedModelFile));
    write_changes(*folder, identity);
  });
  checkpointer = std::make_unique<Checkpointer>(*plan, folder.get(), identity);
  loop = std::make_unique<TrainingLoop>(*plan, folder.get(), !path.empty(), *checkpointer, events, state);
  loop->begin(start.notices);
}

TrainingLoop& Trainer::Run::training() {
  require(!is_finished, "the run has finished; to go on with it, make a new trainer for its folder with more steps");
  require(!loop->has_failed(), "an error has ended this run; make a new trainer, which resumes from its checkpoint");
  return *loop;
}

void Trainer::Run::step() {
  const Watchdog::Phase stepping(rank.world.watchdog(), kTraining);
  require(!training().is_over(), "the run has taken its last step; ask is_over() first, or give the job more steps");
  loop->step();
}

// A run that was found finished comes to the device only if its model is used.
Replica& Trainer::Run::replica() {
  Replica& replica = plan->replica();
  if (is_on_device_) {
    plan->step().enqueue_held_steps();
    return replica;
  }
  HostWeights result;
  rank.world.together([&] {
    if (!folder) return;
    result =
        stored_weights(replica.parameters, result_file(job.keeps_best() && std::filesystem::exists(result_file(true))));
  });
  plan->start();
  replica.weights.adopt(std::move(result));
  is_on_device_ = true;
  return replica;
}

void Trainer::Run::finish() {
  if (is_finished) return;
  const Watchdog::Phase ending(rank.world.watchdog(), kPreparing);
  training().finish();
  is_finished = true;
  const bool has_best = job.keeps_best() && checkpointer->adopt_best();
  if (path.empty()) return;
  write_report(*plan, folder.get(), loop->steps_done());
  events.say(fmt::format("The {}weights are in {}, beside {}", has_best ? "best " : "", result_file(has_best).string(),
                         RunFolder::kReportFile));
}

Trainer::Trainer(const Rank& rank, Job job, const TrainerOptions& options)
    : run_(std::make_unique<Run>(rank, std::move(job), nullptr, options)) {}

Trainer::Trainer(const Rank& rank, Job job, const BatchShape& batches, const TrainerOptions& options)
    : run_(std::make_unique<Run>(rank, std::move(job), &batches, options)) {}

Trainer::Trainer(Trainer&& other) noexcept = default;
Trainer& Trainer::operator=(Trainer&& other) noexcept = default;
Trainer::~Trainer() = default;

void Trainer::step() {
  require(!run_->batches, "this trainer has no training set; give step() a batch");
  run_->step();
  run_->events.throw_held_error();
}

void Trainer::step(const DataSet& batch) {
  require(run_->batches.has_value(),
          "this trainer steps through job.train; for your own batches, give it a BatchShape");
  const Watchdog::Phase training(run_->rank.world.watchdog(), kTraining);
  TrainingStep& planned = run_->plan->step();
  agree_on_batch(run_->rank.world, [&] {
    check_has_inputs_of(run_->job.train, batch);
    run_->batches->take(standardized(run_->job.schema, batch), 0, batch.examples(), planned.loader().sharding(),
                        planned.rules().columns, planned.rules().lengths);
    return shapes_of_inputs(run_->job, batch);
  });
  run_->step();
  run_->events.throw_held_error();
}

StepResult Trainer::last_step() { return run_->loop ? run_->loop->last_step() : StepResult{}; }

int Trainer::steps_done() const { return run_->loop ? run_->loop->steps_done() : run_->earlier_steps; }

bool Trainer::is_over() const { return run_->is_finished || run_->loop->is_over(); }

bool Trainer::is_asked_to_stop() const { return run_->loop && run_->loop->is_asked_to_stop(); }

Metrics Trainer::evaluate(const DataSet& set) {
  const Watchdog::Phase preparing(run_->rank.world.watchdog(), kPreparing);
  agree_on_batch(run_->rank.world, [&] { return describe_input(run_->job, set); });
  return Evaluator::run_once(run_->replica(), set);
}

HostTensor Trainer::predict(const DataSet& set, bool probabilities) {
  require(run_->job.heads.size() < 2, "the model has several heads, so its outputs come from predict_heads()");
  return std::move(predict_heads(set, probabilities).begin()->second);
}

NamedTensors Trainer::predict_heads(const DataSet& set, bool probabilities) {
  const Watchdog::Phase preparing(run_->rank.world.watchdog(), kPreparing);
  Replica& replica = run_->replica();
  if (!run_->predictor) run_->predictor.emplace(replica);
  return run_->predictor->run(set, probabilities);
}

void Trainer::save() {
  require(!run_->path.empty(), "this trainer has no folder to save to; give it one in its TrainerOptions");
  run_->training().save();
  run_->events.throw_held_error();
}

void Trainer::finish() {
  run_->finish();
  run_->events.throw_held_error();
}

void Trainer::run() {
  require(!run_->batches, "this trainer has no training set; give step() a batch at a time");
  while (!is_over()) {
    run_->step();
    if (!is_asked_to_stop() || is_over()) continue;
    if (!run_->path.empty()) {
      run_->loop->save();
      run_->events.say(fmt::format("Stopped on request and saved at step {}; the same command resumes", steps_done()));
    }
    run_->loop->last_step();  // so that no request is still on its way
    run_->loop->forget_stop();
    run_->events.throw_held_error();
    throw Stopped();
  }
  finish();
}

NamedTensors Trainer::weights() {
  const Replica& replica = run_->replica();
  return unpack_weights(replica.parameters, replica.weights.download());
}

void Trainer::set_weights(const NamedTensors& tensors) { replace_weights(run_->replica(), tensors); }

void Trainer::copy_weights(Trainer& source, const Patterns& patterns) {
  require(&source != this && &source.run_->rank == &run_->rank, "copy_weights needs another trainer of the same Rank");
  lockstep::copy_weights(source.run_->replica(), run_->replica(), patterns);
}

}  // namespace lockstep

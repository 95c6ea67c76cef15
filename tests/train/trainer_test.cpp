// The Trainer as a program uses it, on one rank.
#include <cmath>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "tests/support/checks.hpp"
#include "tests/support/scratch.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

constexpr int kExamples = 19, kBatch = 8;

DataSet rows_of(const DataSet& set, int first, int count) {
  std::vector<int> rows(count);
  std::iota(rows.begin(), rows.end(), first);
  return select(set, rows);
}

std::string shared_error_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const SharedError& error) {
    return error.what();
  }
  return "accepted";
}

struct Recorder : EventSink {
  void on_step(const StepResult& result) override {
    steps.push_back(result);
    if (result.step == throw_at) throw std::logic_error("from the sink");
  }
  void on_evaluation(const Evaluation& evaluation) override { evaluated.push_back(evaluation.step); }
  bool wants_stop() override { return ++questions == stop_at; }

  std::vector<StepResult> steps;
  std::vector<int> evaluated;
  int questions = 0, stop_at = 0, throw_at = 0;
};

class Trainers : public BackendTest {
 protected:
  Job classifier() const {
    return {.train = data_,
            .model = nn::sequential({nn::dense({.units = 5}).named("body"), nn::batch_norm({}).named("norm"),
                                     nn::relu(), nn::dropout(0.2F), nn::dense({.units = 3}).named("head")}),
            .loss = nn::softmax_cross_entropy(),
            .optimizer = {.lr = 0.1F, .momentum = 0.9F},
            .settings = {.batch = kBatch,
                         .steps = 9,
                         .shuffle = false,
                         .precision = backend().is_bf16() ? Precision::bf16 : Precision::fp32}};
  }
  Trainer without_set(Job job, const TrainerOptions& options = {}) const {
    job.train = {};
    return {backend().rank(), job, BatchShape{.input = {4}}, options};
  }

  DataSet data_{.input = normal_array({kExamples, 4}), .target = class_array(kExamples, 3)};
  Scratch folder_;
};

TEST_P(Trainers, OwnBatchesTrainAsTheSameRowsOfASetDo) {
  Recorder events;
  Trainer trainer = without_set(classifier(), {.sink = &events});
  while (!trainer.is_over()) {
    const int first = trainer.steps_done() % 3 * kBatch;
    trainer.step(rows_of(data_, first, std::min(kBatch, kExamples - first)));
  }
  EXPECT_EQ(trainer.last_step().examples, 3);
  const Trained expected = train_on(backend(), classifier());
  EXPECT_TRUE(is_close(trainer.weights(), expected.weights, backend().tolerance(1e-6, 2e-2), 1e-2));
  std::vector<float> losses;
  losses.reserve(events.steps.size());
  for (const StepResult& step : events.steps) losses.push_back(step.loss);
  EXPECT_TRUE(is_close(losses, expected.metrics.at("loss"), backend().tolerance(1e-6, 2e-2)));
  EXPECT_TRUE(contains(shared_error_of([&] { trainer.step(rows_of(data_, 0, 1)); }), "has taken its last step"));
}

// y = w x + b from w = 1 and b = 0, worked out by hand.
TEST_P(Trainers, StepPredictAndEvaluateALine) {
  Trainer trainer(backend().rank(),
                  {.model = nn::sequential({nn::dense({.units = 1})}),
                   .loss = nn::mse(),
                   .optimizer = {.lr = 0.25F},
                   .settings = {.batch = 4, .precision = classifier().settings.precision}},
                  BatchShape{.input = {1}});
  trainer.set_weights({{"0.weight", {{1, 1}, {1}}}, {"0.bias", {{1}, {0}}}});
  const DataSet pair{.input = array_in_memory({2, 1}, {1, 2}), .target = array_in_memory({2}, {2, 2})};
  trainer.step(pair);
  EXPECT_EQ(trainer.last_step().loss, 0.5F);
  const HostTensor line{{5, 1}, {0.25F, 1.5F, 2.75F, 4, 5.25F}};
  EXPECT_EQ(trainer.predict({.input = array_in_memory({5, 1}, {0, 1, 2, 3, 4})}), line);
  EXPECT_EQ(trainer.evaluate(pair).loss, (0.25 + 0.5625) / 2);
  trainer.set_weights({{"0.bias", {{1}, {1}}}});
  EXPECT_EQ(trainer.predict(pair).values, (std::vector{2.25F, 3.5F}));
}

TEST_P(Trainers, ScoringInBetweenAndBadCallsChangeNothing) {
  Trainer trainer(backend().rank(), classifier());
  while (!trainer.is_over()) {
    trainer.step();
    if (trainer.steps_done() != 4) continue;
    trainer.evaluate(data_);
    trainer.predict(data_, true);
    const HostTensor three{{3}, {1, 2, 3}};
    EXPECT_TRUE(contains(shared_error_of([&] {
                           trainer.set_weights({{"head.bias", three}, {"tail", three}});
                         }),
                         "no tensor tail"));
    EXPECT_TRUE(contains(shared_error_of([&] { trainer.set_weights({{"body.bias", three}}); }), "has shape [3]"));
    EXPECT_TRUE(contains(shared_error_of([&] { trainer.predict({.input = normal_array({2, 5})}); }), "shape [5]"));
    EXPECT_TRUE(contains(shared_error_of([&] { trainer.save(); }), "no folder"));
  }
  EXPECT_EQ(trainer.weights(), train_on(backend(), classifier()).weights);
}

TEST_P(Trainers, CopyWeightsAndStatisticsIntoFrozenAndTrainableTensors) {
  for (const Patterns& frozen : {Patterns{}, Patterns{"body.*", "norm.*"}}) {
    Job job = classifier();
    job.settings.ema = 0.5F;
    Trainer source(backend().rank(), job);
    job.settings.freeze = frozen;
    Trainer target = without_set(job);
    NamedTensors expected = target.weights();
    for (int step = 0; step < 3; ++step) source.step();
    target.copy_weights(source, {"norm.*"});
    for (const auto& [name, tensor] : source.weights()) {
      if (name.starts_with("norm.")) expected[name] = tensor;
    }
    EXPECT_EQ(target.weights(), expected);
    EXPECT_NE(target.predict(data_), source.predict(data_));
    target.copy_weights(source);
    EXPECT_EQ(target.predict(data_), source.predict(data_));

    // Training goes on from the copy, as it does from the same weights set by name.
    Trainer twin = without_set(job);
    twin.set_weights(source.weights());
    for (Trainer* trainer : {&target, &twin}) trainer->step(rows_of(data_, 0, kBatch));
    EXPECT_EQ(target.weights(), twin.weights());
    source.copy_weights(target);
    EXPECT_EQ(source.predict(data_), twin.predict(data_));
    EXPECT_TRUE(contains(shared_error_of([&] { target.copy_weights(source, {"tail.*"}); }), "'tail.*' matches no"));
  }
}

TEST_P(Trainers, ASinkStopsARunSilentlyAndItGoesOnUnchanged) {
  Job job = classifier();
  job.settings.steps = 240;
  Recorder events;
  events.stop_at = 2;
  events.throw_at = 110;
  testing::internal::CaptureStdout();
  {
    Trainer trainer(backend().rank(), job, {.folder = folder_ / "run", .sink = &events});
    EXPECT_THROW(trainer.run(), Stopped);
    EXPECT_THROW(trainer.run(), std::logic_error);
  }
  Trainer resumed(backend().rank(), job, {.folder = folder_ / "run"});
  EXPECT_GT(resumed.steps_done(), 110);
  resumed.run();
  EXPECT_EQ(testing::internal::GetCapturedStdout(), "");
  EXPECT_EQ(events.evaluated.at(1), 6);
  EXPECT_EQ(read_trained(folder_ / "run").weights, train_on(backend(), job).weights);

  const HostTensor outputs = resumed.predict(data_);
  resumed = Trainer(backend().rank(), classifier());  // lets go of the folder
  Trainer finished(backend().rank(), job, {.folder = folder_ / "run"});
  EXPECT_TRUE(finished.is_over());
  EXPECT_EQ(finished.predict(data_), outputs);
}

TEST_P(Trainers, OwnBatchesAreValidatedAndFinishWithAReport) {
  Job job = classifier();
  job.valid = data_;
  job.settings.steps = 0;
  job.settings.valid_every = 2;
  Recorder events;
  Trainer trainer = without_set(job, {.folder = folder_ / "run", .sink = &events});
  for (int step = 0; step < 5; ++step) trainer.step(rows_of(data_, step, kBatch));
  trainer.finish();
  EXPECT_EQ(events.evaluated, (std::vector{2, 4}));
  EXPECT_EQ(read_trained(folder_ / "run").weights, trainer.weights());
  EXPECT_TRUE(contains(folder_.read("run/report.html"), "19 validation examples"));
}

TEST_P(Trainers, OwnBatchesGoOnAfterTenThatOverflow) {
  Trainer trainer(backend().rank(),
                  {.model = nn::sequential({nn::dense({.units = 1})}), .loss = nn::mse(), .settings = {.batch = 1}},
                  BatchShape{.input = {1}});
  const auto step_towards = [&](float target) {
    trainer.step({.input = array_in_memory({1, 1}, {1}), .target = array_in_memory({1}, {target})});
    return trainer.last_step();
  };
  for (int step = 0; step < 9; ++step) EXPECT_TRUE(step_towards(3e38F).is_skipped);
  EXPECT_TRUE(contains(shared_error_of([&] { step_towards(3e38F); }), "not finite in 10 steps in a row"));
  EXPECT_FALSE(step_towards(1).is_skipped);
  EXPECT_EQ(trainer.steps_done(), 11);
}

TEST_P(Trainers, OwnImagesAndTokensTrainAsASetOfThemDoes) {
  Job images = classifier(), tokens = classifier();
  images.train = {.input = normal_array({5, 2, 4, 4}), .target = class_array(5, 3)};
  images.model = nn::sequential({nn::conv2d({.channels = 3, .kernel = 3}), nn::flatten(), nn::dense({.units = 3})});
  images.augmentation = {.flip = 0.5F};
  tokens.train = {.input = random_array({5, 4}, Distribution::integers, 7, 1),
                  .target = random_array({5, 4}, Distribution::integers, 3, 2)};
  tokens.model = nn::sequential({nn::embedding({.vocab = 7, .units = 4}), nn::dense({.units = 3})});
  for (Job job : {images, tokens}) {
    const NamedTensors expected = train_on(backend(), job).weights;
    const DataSet batch = std::exchange(job.train, {});
    Trainer trainer(backend().rank(), job,
                    BatchShape{.input = batch.input->example_shape(), .target = batch.target->example_shape()});
    while (!trainer.is_over()) trainer.step(batch);
    EXPECT_TRUE(is_close(trainer.weights(), expected, backend().tolerance(1e-5, 2e-2)));
  }
}

constexpr int kTracks = 5;

// Jets beside ragged tracks, with a class for each jet, and one with its own weight for each track. Padding is NaN.
DataSet jets(int count, int steps = kTracks) {
  std::vector<float> lengths, tracks, origins, weights;
  for (int jet = 0; jet < count; ++jet) {
    lengths.push_back(static_cast<float>(jet % 4));
    for (int track = 0; track < steps; ++track) {
      const auto padded = [&](double value) { return track < jet % 4 ? static_cast<float>(value) : NAN; };
      tracks.insert(tracks.end(), {padded(std::sin(jet + 3 * track)), padded(std::cos(jet * track))});
      origins.push_back(padded((jet + track) % 5 - 1));
      weights.push_back(padded(0.5 + (jet + 2 * track) % 3));
    }
  }
  return {.inputs = {{"jet", normal_array({count, 3})},
                     {"tracks", array_in_memory({count, steps, 2}, tracks), array_in_memory({count}, lengths)}},
          .targets = {{"flavour", class_array(count, 3)},
                      {"origin", array_in_memory({count, steps}, origins), array_in_memory({count, steps}, weights)}}};
}

class NamedTrainers : public Trainers {
 protected:
  Job tagger() const {
    Job job{
        .model = nn::blocks({{"encoded", {"tracks", "jet"}, {nn::dense({.units = 6}), nn::activation("tanh")}},
                             {"flavour", {"encoded"}, {nn::sequence_mean(), nn::dense({.units = 3})}},
                             {"origin", {"encoded"}, {nn::dense({.units = 4})}}}),
        .optimizer = {.lr = 0.1F, .momentum = 0.9F},
        .settings = classifier().settings,
        .heads = {{"flavour", nn::softmax_cross_entropy()}, {"origin", nn::softmax_cross_entropy(Normalize::weight)}}};
    job.heads[1].loss.ignore = -1;
    job.heads[1].loss.scale = 0.5F;
    return job;
  }

  BatchShape shape_{.inputs = {{"jet", {3}}, {"tracks", {kTracks, 2}, true}},
                    .targets = {{"flavour"}, {"origin", {kTracks}, true, {kTracks}}}};
};

TEST_P(NamedTrainers, OwnBatchesTrainAndPredictAsTheSameRowsOfASetDo) {
  Job job = tagger();
  job.train = jets(kExamples);
  Trainer with_set(backend().rank(), job);
  with_set.run();
  const double tolerance = backend().tolerance(1e-5, 2e-2);
  for (const int micro_batch : {0, 3}) {
    job = tagger();
    job.settings.micro_batch = micro_batch;
    Trainer trainer(backend().rank(), job, shape_);
    while (!trainer.is_over()) {
      const int first = trainer.steps_done() % 3 * kBatch, steps = kTracks - trainer.steps_done() % 2;
      trainer.step(rows_of(jets(kExamples, steps), first, std::min(kBatch, kExamples - first)));
    }
    EXPECT_TRUE(is_close(trainer.weights(), with_set.weights(), tolerance, 1e-2));

    const DataSet unseen = jets(kBatch + 3, kTracks + 2);
    const NamedTensors chances = trainer.predict_heads(unseen, true);
    EXPECT_EQ(chances.at("origin").shape, (Shape{kBatch + 3, kTracks + 2, 4}));
    const std::vector<float> classes = unseen.targets[0].values->values(0, kBatch + 3);
    double loss = 0;
    for (size_t jet = 0; jet < classes.size(); ++jet)
      loss -= std::log(chances.at("flavour").values.at(3 * jet + static_cast<size_t>(classes[jet]))) / (kBatch + 3);
    EXPECT_NEAR(trainer.evaluate(unseen).heads.at(0).loss, loss, tolerance);
  }
}

TEST_P(NamedTrainers, RefuseABatchWithOtherNamesOrShapes) {
  Trainer trainer(backend().rank(), tagger(), shape_);
  const auto refusal_with = [&](const std::function<void(DataSet&)>& change) {
    DataSet batch = jets(kBatch);
    change(batch);
    return shared_error_of([&] { trainer.step(batch); });
  };
  EXPECT_TRUE(contains(refusal_with([&](DataSet& batch) { batch = data_; }), "one `input` without a name, but"));
  EXPECT_TRUE(contains(refusal_with([](DataSet& batch) { batch.targets[1].name = "source"; }), "'source', but"));
  EXPECT_TRUE(
      contains(refusal_with([](DataSet& batch) { batch.inputs[1].values = nullptr; }), "no input for 'tracks'"));
  EXPECT_TRUE(contains(refusal_with([](DataSet& batch) { batch.inputs[1].length = nullptr; }), "is NaN"));
  EXPECT_TRUE(contains(refusal_with([](DataSet& batch) {
                         batch.inputs[0].values = normal_array({kBatch, 4});
                       }),
                       "the batch's input for 'jet'"));
  EXPECT_TRUE(contains(refusal_with([](DataSet& batch) { batch.targets[0].weight = normal_array({kBatch}); }),
                       "has weights for 'flavour'; set has_weights"));
  EXPECT_TRUE(contains(shared_error_of([&] { trainer.predict(jets(2)); }), "predict_heads()"));
  EXPECT_EQ(trainer.steps_done(), 0);
  EXPECT_EQ(refusal_with([](DataSet& batch) { std::swap(batch.inputs[0], batch.inputs[1]); }), "accepted");
}

INSTANTIATE_TEST_SUITE_P(Train, Trainers, every_backend(), ByName{});
INSTANTIATE_TEST_SUITE_P(Train, NamedTrainers, every_backend(), ByName{});

// A CPU that counts what it is asked to allocate, prepare or capture.
class CountingCpu : public Device {
 public:
  explicit CountingCpu(int& count) : count_(count) {}

  DeviceKind kind() const override { return cpu_->kind(); }
  std::string name() const override { return cpu_->name(); }
  size_t free_bytes() const override { return cpu_->free_bytes(); }
  Stream& stream(Lane lane) override { return cpu_->stream(lane); }
  std::unique_ptr<Event> make_event(bool timed) override { return cpu_->make_event(timed); }
  Memory allocate(size_t bytes, MemoryKind memory) override { return counted().allocate(bytes, memory); }
  std::function<void()> capture(std::function<void()> enqueue) override { return counted().capture(enqueue); }
  Kernel prepare(const MatmulProblem& problem) override { return counted().prepare(problem); }
  Kernel prepare(const ConvolutionProblem& problem) override { return counted().prepare(problem); }
  Kernel prepare(const KernelSource& source) override { return counted().prepare(source); }
  Kernel prepare(const AttentionProblem& problem) override { return counted().prepare(problem); }

 private:
  Device& counted() {
    ++count_;
    return *cpu_;
  }

  int& count_;
  std::unique_ptr<Device> cpu_ = make_cpu_device(1);
};

TEST(OwnBatches, OfAnySizeNeitherAllocateNorPlanAfterTheFirst) {
  int count = 0;
  const Rank rank(lone_world(), std::make_unique<CountingCpu>(count), nullptr);
  Job job{.model = nn::sequential({nn::dense({.units = 3}), nn::dense({.units = 1})}),
          .loss = nn::mse(),
          .settings = {.batch = kBatch}};
  Trainer source(rank, job, BatchShape{.input = {4}});
  job.settings.freeze = {"0.*"};
  Trainer target(rank, job, BatchShape{.input = {4}});
  for (int size = 1; size <= kBatch; ++size) {
    const DataSet batch{.input = normal_array({size, 4}), .target = normal_array({size})};
    source.step(batch);
    target.copy_weights(source);
    target.step(batch);
    target.predict(batch);
    EXPECT_EQ(std::exchange(count, 0) > 0, size == 1);
  }
}

}  // namespace
}  // namespace lockstep::test

#pragma once

#include <exception>
#include <filesystem>
#include <memory>
#include <string>

#include "comm/rank.hpp"
#include "runtime/data/loading/batch_shape.hpp"
#include "runtime/inference/metrics.hpp"
#include "runtime/job/job.hpp"
#include "runtime/train/events.hpp"

namespace lockstep {

// Thrown on every rank when a request to any of them has stopped a run, once its checkpoint is on the disk.
class Stopped : public std::exception {
 public:
  const char* what() const noexcept override { return "stopped on request"; }
};

struct TrainerOptions {
  std::filesystem::path folder{};  // the run folder, which only the root touches; without one nothing is saved
  EventSink* sink = nullptr;       // must outlive the trainer
};

// A model in training. It prints nothing and handles no signal. All ranks must make the same calls in the same order,
// and all get the same results. Bad input throws a SharedError on all of them, and changes nothing.
class Trainer {
 public:
  // Trains on job.train. Goes on from the newest whole checkpoint in the folder. `rank` must outlive the trainer.
  Trainer(const Rank& rank, Job job, const TrainerOptions& options = {});
  // The same for a job without a training set, whose batches the program gives to step().
  Trainer(const Rank& rank, Job job, const BatchShape& batches, const TrainerOptions& options = {});
  Trainer(Trainer&& other) noexcept;
  Trainer& operator=(Trainer&& other) noexcept;
  ~Trainer();

  // Takes a step on the next batch of job.train, and validates or saves if that is due. It does not wait for the
  // device.
  void step();
  // The same on a global batch of up to train.batch examples. A rank reads only its share, and is done with it on
  // return.
  void step(const DataSet& batch);
  // Waits for the device. All zeros before this trainer's first step.
  StepResult last_step();
  // Counts the steps of the run that was resumed too.
  int steps_done() const;
  // Whether the job's last step is taken, or early stopping has ended it.
  bool is_over() const;
  // Whether the sink of some rank has asked for a stop.
  bool is_asked_to_stop() const;

  // These three take the data before the job's standardisation, as step() does.
  Metrics evaluate(const DataSet& set);
  // For a job with one head. The number of examples comes first in the shape.
  HostTensor predict(const DataSet& set, bool probabilities = false);
  // The same for each head, by name. That of a job without named heads has the empty name.
  NamedTensors predict_heads(const DataSet& set, bool probabilities = false);

  // Returns once a checkpoint is on the disk.
  void save();
  // Ends training: scores job.test, and writes the final weights and the report. With early stopping, the trainer then
  // has the best weights.
  void finish();
  // Steps until the run is over, and finishes. If a sink asks for a stop, it saves and throws Stopped, or that sink's
  // own exception; another call then goes on.
  void run();

  // With the running statistics, in PyTorch's names and layout. With train.ema they are the average.
  NamedTensors weights();
  // Replaces some of those, frozen or not, with the root's `tensors`. The optimizer's state stays.
  void set_weights(const NamedTensors& tensors);
  // The same for each tensor that the `patterns` match, with the one of that name in `source`: another trainer of the
  // same Rank. The copy stays on the device, and does not wait for it.
  void copy_weights(Trainer& source, const Patterns& patterns = {"*"});

 private:
  class Run;

  std::unique_ptr<Run> run_;
};

}  // namespace lockstep

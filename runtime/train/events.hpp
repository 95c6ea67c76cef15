// What a trainer reports. It prints nothing itself.
#pragma once

#include <cstdint>
#include <string>
#include <utility>
#include <vector>

namespace lockstep {

struct RunStart {
  int ranks = 1;
  std::string device, precision;
  int examples = 0;  // in the training set; 0 if the program gives the batches
  int batch = 0;
  int steps_done = 0;               // by the run that is resumed
  int total_steps = 0, epochs = 0;  // 0 if the job sets no end
};

// Over the step's global batch.
struct StepResult {
  int step = 0, epoch = 0;  // counted from 1
  int examples = 0;
  float loss = 0, lr = 0, gradient_norm = 0;
  bool is_skipped = false;  // its gradient was not finite, so it changed nothing
};

struct Evaluation {
  enum class Occasion { within_epoch, end_of_epoch, test_of_last_weights, test_of_best_weights };

  Occasion occasion = Occasion::end_of_epoch;
  int step = 0, epoch = 0;
  double training_loss = 0;                             // the mean over the epoch so far
  std::vector<std::pair<std::string, double>> figures;  // such as valid_loss; none without a validation set
};

// Derive from it, and override what you need. Each rank's sink gets the same steps and evaluations, on the thread that
// called the trainer. A sink must not call the trainer.
class EventSink {
 public:
  virtual ~EventSink() = default;

  virtual void on_start(const RunStart& /*start*/) {}
  // In order, but up to a few dozen steps late, since the host runs ahead of the device.
  virtual void on_step(const StepResult& /*result*/) {}
  virtual void on_evaluation(const Evaluation& /*evaluation*/) {}
  // A sentence for the user, such as that a step was skipped.
  virtual void on_notice(const std::string& /*text*/) {}

  // Asked before each step. If any rank says yes, all ranks learn of it at the same later step.
  virtual bool wants_stop() { return false; }
};

}  // namespace lockstep

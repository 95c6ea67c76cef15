#include "runtime/train/trainer.hpp"

#include <cmath>
#include <limits>

#include "kernels/core/error.hpp"
#include "runtime/train/plan.hpp"
#include "runtime/train/progress.hpp"
#include "runtime/train/run_folder.hpp"

namespace lockstep {
namespace {

constexpr int kMostSkippedInARow = 10;

// Counts the epochs since the loss last fell.
struct Plateau {
  double best = std::numeric_limits<double>::max();
  int stale = 0;

  bool is_reached(double loss, int patience) {
    const bool improved = loss < best - 1e-4 * std::abs(best);
    if (improved) best = loss;
    stale = improved ? 0 : stale + 1;
    if (stale <= patience) return false;
    stale = 0;
    return true;
  }
};

// Every rank takes the same decisions from the same records; only the root, which has the folder, reports.
class Trainer {
 public:
  Trainer(Plan& plan, RunFolder* folder)
      : plan_(plan),
        step_(plan.step()),
        job_(plan.replica().job),
        folder_(folder),
        steps_per_epoch_(step_.loader().sharding().steps_per_epoch()),
        epochs_(epoch_of(step_.total_steps() - 1)),
        progress_(step_.total_steps(), epochs_) {}

  void run() {
    const Replica& replica = plan_.replica();
    say(fmt::format("Training on {} x {} in {}: {} examples, {} steps of {}", replica.rank.world.size(),
                    replica.device().name(), replica.compute_type == DType::bf16 ? "bf16" : "fp32",
                    job_.train.examples(), step_.total_steps(), step_.loader().sharding().batch));
    for (int next = 0; next < step_.total_steps();) {
      if (const auto finished = step_.launch()) observe(*finished);
      if (++next % steps_per_epoch_ == 0 || next == step_.total_steps()) end_epoch(next);
    }
    if (Evaluator* test = plan_.test()) say("final" + report("test", test->run(), step_.total_steps()));
    say(fmt::format("Trained in {:.1f} s", progress_.seconds()));
  }

 private:
  int epoch_of(int step) const { return step / steps_per_epoch_ + 1; }

  void say(const std::string& line) const {
    if (folder_ != nullptr) progress_.say(line);
  }

  void observe(const FinishedStep& finished) {
    const StepRecord& record = finished.record;
    const int number = finished.step + 1;
    const int examples = step_.loader().sharding().batch_size(finished.step);
    skipped_in_a_row_ = record.skipped != 0 ? skipped_in_a_row_ + 1 : 0;
    if (record.skipped != 0) {
      say(fmt::format("step {} was skipped: its gradient is not finite", number));
    } else {
      epoch_loss_ += static_cast<double>(record.loss) * examples;
      epoch_examples_ += examples;
    }
    if (folder_ != nullptr) {
      if (number % job_.settings.log_every == 0 || number == step_.total_steps()) {
        folder_->log(number, epoch_of(finished.step),
                     {{"loss", record.loss}, {"lr", record.lr}, {"gradient_norm", record.gradient_norm}});
      }
      if (progress_.step_done(number, epoch_of(finished.step), record.loss, examples)) folder_->flush();
    }
    if (skipped_in_a_row_ == std::min(kMostSkippedInARow, step_.total_steps())) {
      while (step_.finish_oldest()) {
      }
      throw SharedError(fmt::format("the gradient was not finite in {} steps in a row, up to step {}; lower the "
                                    "learning rate or scale the data",
                                    skipped_in_a_row_, number),
                        false);
    }
  }

  void end_epoch(int steps_done) {
    while (const auto finished = step_.finish_oldest()) observe(*finished);
    double watched = std::exchange(epoch_loss_, 0) / std::exchange(epoch_examples_, 0);
    std::string line = fmt::format("epoch {}/{}  loss {:.4g}", epoch_of(steps_done - 1), epochs_, watched);
    if (Evaluator* valid = plan_.valid()) {
      const Metrics metrics = valid->run();
      line += report("valid", metrics, steps_done);
      watched = metrics.loss;
    }
    say(line + "  " + progress_.rate());
    if (job_.schedule.kind == ScheduleKind::plateau && plateau_.is_reached(watched, job_.schedule.patience)) {
      step_.scale_learning_rate(job_.schedule.factor);
    }
  }

  // Logs the metrics and returns them as text.
  std::string report(const std::string& set, const Metrics& metrics, int steps_done) {
    std::vector<std::pair<std::string, double>> values{{set + "_loss", metrics.loss}};
    if (metrics.accuracy) values.emplace_back(set + "_accuracy", *metrics.accuracy);
    if (metrics.perplexity) values.emplace_back(set + "_perplexity", *metrics.perplexity);
    if (folder_ != nullptr) {
      folder_->log(steps_done, epoch_of(steps_done - 1), values);
      folder_->flush();
    }
    std::string text;
    for (const auto& [key, value] : values) text += fmt::format("  {} {:.4g}", key, value);
    return text;
  }

  Plan& plan_;
  TrainingStep& step_;
  const Job& job_;
  RunFolder* folder_;
  int steps_per_epoch_, epochs_;
  Progress progress_;
  Plateau plateau_;
  double epoch_loss_ = 0, epoch_examples_ = 0;
  int skipped_in_a_row_ = 0;
};

}  // namespace

void train(const Rank& rank, const Job& job, const std::filesystem::path& folder) {
  const World& world = rank.world;
  Plan plan(rank, job);
  std::unique_ptr<RunFolder> run;
  bool is_finished = false;
  world.together([&] {
    if (job.settings.log_every < 1) refuse("train.log_every must be at least 1");
    if (!world.is_root()) return;
    run = std::make_unique<RunFolder>(folder, job.text);
    is_finished = run->is_finished();
    if (is_finished) fmt::print("{} already holds this job's finished run\n", folder.string());
  });
  world.broadcast(std::as_writable_bytes(std::span(&is_finished, 1)));
  if (is_finished) return;

  plan.start();
  world.together([&] {
    if (run) run->begin(job.vocabulary.get());
  });
  Trainer(plan, run.get()).run();
  world.together([&] {
    if (!run) return;
    run->finish(plan.replica().weights());
    fmt::print("The weights are in {}\n", (folder / RunFolder::kWeightsFile).string());
  });
}

}  // namespace lockstep

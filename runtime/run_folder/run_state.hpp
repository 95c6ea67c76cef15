#pragma once

#include <cmath>
#include <cstdint>
#include <limits>

namespace lockstep {

// The lowest value that a metric has had.
struct Record {
  double best = std::numeric_limits<double>::max();
  int stale = 0;  // validations since

  // Returns whether `value` beats the best by more than the share `margin`.
  bool offer(double value, double margin) {
    const bool improved = value < best - margin * std::abs(best);
    if (improved) best = value;
    stale = improved ? 0 : stale + 1;
    return improved;
  }
};

// What the host knows of a run. It follows from global figures, so all ranks hold the same.
struct RunState {
  int steps_done = 0;
  int skipped_in_a_row = 0;
  double epoch_loss = 0, epoch_examples = 0;
  double logged_loss = 0, logged_examples = 0;  // since the last multiple of log_every
  Record plateau, watched;
  int64_t metrics_bytes = 0;     // the root's alone: the length of metrics.jsonl at the last checkpoint
  bool is_final = false;         // a checkpoint that says so was written after the final weights
  bool owes_validation = false;  // a read error cut short the one after the last step

  // The names are part of the checkpoint format.
  template <class Visit>
  void for_each_field(Visit visit) {
    visit("steps_done", steps_done);
    visit("skipped_in_a_row", skipped_in_a_row);
    visit("epoch_loss", epoch_loss);
    visit("epoch_examples", epoch_examples);
    visit("plateau_best", plateau.best);
    visit("plateau_stale", plateau.stale);
    visit("watched_best", watched.best);
    visit("watched_stale", watched.stale);
    visit("metrics_bytes", metrics_bytes);
    visit("is_final", is_final);
  }
  // Those that the first release's checkpoints lack.
  template <class Visit>
  void for_each_later_field(Visit visit) {
    visit("logged_loss", logged_loss);
    visit("logged_examples", logged_examples);
  }
};

}  // namespace lockstep

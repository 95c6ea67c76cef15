// Training as a program at a terminal or in a batch job does it.
#pragma once

#include <filesystem>

#include "launch/console/progress.hpp"
#include "launch/console/stop_signals.hpp"
#include "runtime/train/trainer.hpp"

namespace lockstep {

// The command line's sink: the root prints the progress, and while it lives, a signal asks for a stop.
class Console : public Progress {
 public:
  explicit Console(const World& world) : Progress(world.is_root()) {}

  bool wants_stop() override { return StopSignals::have_come(); }

 private:
  StopSignals signals_;
};

// Collective. Runs a Trainer to its end with a Console, and leaves the weights and metrics in `folder`.
void train(const Rank& rank, const Job& job, const std::filesystem::path& folder);

}  // namespace lockstep

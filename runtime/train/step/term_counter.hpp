#pragma once

#include <memory>

#include "runtime/compiler/program/program.hpp"
#include "runtime/replica/pass.hpp"

namespace lockstep {

// With several heads, the first micro-batch's backward pass already needs each head's divisor for the whole step.
// So this goes through the step's targets, weights and lengths beforehand, with a loader of its own.
class TermCounter {
 public:
  // Takes the batches that `training` does.
  TermCounter(Replica& replica, const Loader& training, const std::shared_ptr<Region>& counts);

  Loader& loader() { return loader_; }
  Program& program() { return *program_; }
  // Enqueues all micro-batches of `step`. Unless it is the next one, the device must be idle.
  void count(int step);

 private:
  Loader loader_;
  std::unique_ptr<Program> program_;
  bool has_begun_ = false;
};

}  // namespace lockstep

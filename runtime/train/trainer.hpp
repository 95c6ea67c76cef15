#pragma once

#include <exception>
#include <filesystem>

#include "comm/rank.hpp"
#include "runtime/job/job.hpp"

namespace lockstep {

// Thrown on every rank when a signal to any of them has stopped a run, once its checkpoint is on the disk.
class Stopped : public std::exception {
 public:
  const char* what() const noexcept override { return "stopped on request"; }
};

// Collective. Trains `job` and leaves its weights and metrics in `folder`, which only the root touches.
// Goes on from the newest whole checkpoint there.
void train(const Rank& rank, const Job& job, const std::filesystem::path& folder);

}  // namespace lockstep

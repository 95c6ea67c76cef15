#pragma once

#include <thread>

#include "kernels/system/files.hpp"

namespace lockstep {

// Passes on what mpirun prints. Left to itself, mpirun kills the ranks when its reader leaves, and keeps quiet about a
// full disk. Through this, either is a failure of our own standard output, which asks for a stop.
class OutputRelay {
 public:
  OutputRelay();

  // For mpirun's standard output. A terminal is given as it is, so that the ranks draw their bar.
  int descriptor() const;

 private:
  File reading_end_, writing_end_;
  std::jthread copier_;
};

}  // namespace lockstep

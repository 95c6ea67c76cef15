#pragma once

namespace lockstep {

// While one lives, SIGUSR1, SIGTERM and a first SIGINT ask for a stop instead of ending the process. They nest.
class StopSignals {
 public:
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

  static bool have_come();
};

}  // namespace lockstep

#pragma once

namespace lockstep {

// While one lives, SIGUSR1, SIGTERM, a first SIGINT and SIGHUP ask for a stop instead of ending the process, and so
// does standard output that has failed. A SIGHUP that is ignored, as under nohup, stays so. They nest.
class StopSignals {
 public:
  StopSignals();
  StopSignals(const StopSignals&) = delete;
  StopSignals& operator=(const StopSignals&) = delete;
  ~StopSignals();

  static bool have_come();
  // Whether it was a signal that asked.
  static bool were_sent();
};

}  // namespace lockstep

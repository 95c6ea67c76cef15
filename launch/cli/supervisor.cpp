// `--ranks R`: starts mpirun, and with `train --restarts N` starts it again when the job fails.
#include <csignal>

#include "comm/world/launcher.hpp"
#include "kernels/core/error.hpp"
#include "kernels/system/warnings.hpp"
#include "launch/cli/mpirun.hpp"
#include "launch/cli/output_relay.hpp"
#include "launch/console/stop_signals.hpp"
#include "launch/run_ranks.hpp"

namespace lockstep {

void supervise_training(const World& world, const Arguments& arguments) {
  const int restarts = arguments.restarts.value_or(0);
  world.together([&] {
    if (find_launcher().offers_mpi) refuse("--ranks and --restarts start mpirun themselves; run them without it");
    if (arguments.ranks.value_or(1) < 1 || restarts < 0)
      refuse("--ranks must be at least 1, and --restarts at least 0");
  });
  const StopSignals signals;
  const OutputRelay output;
  for (int restart = 1;; ++restart) {
    const int code = run_under_mpirun(world, arguments, arguments.ranks.value_or(1),
                                      {"train", "--out=" + arguments.out}, output.descriptor());
    if (code == kDone) return;
    if (code == kBadInput) throw QuietExit{kBadInput};
    if (code == kStopped || code == 128 + SIGUSR1) throw QuietExit{kStopped};  // the second before any work was done
    if (restart > restarts || StopSignals::have_come()) throw QuietExit{kFailure};
    warn(fmt::format("the job failed with exit code {}; restart {} of {}", code, restart, restarts));
  }
}

void supervise_doctor(const World& world, const Arguments& arguments) {
  const int ranks = arguments.ranks.value_or(0);
  world.together([&] {
    if (find_launcher().offers_mpi) refuse("--ranks starts mpirun itself; run it without");
    if (!arguments.ranks) refuse("the hosts of --hostfile need --ranks");
    if (ranks < 1) refuse("--ranks must be at least 1");
  });
  std::vector<std::string> command{"doctor"};
  if (arguments.json) command.emplace_back("--json");
  const OutputRelay output;
  const int code = run_under_mpirun(world, arguments, ranks, command, output.descriptor());
  if (code != kDone) throw QuietExit{code == kBadInput ? kBadInput : kFailure};
}

}  // namespace lockstep

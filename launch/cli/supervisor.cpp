// `train --ranks R --restarts N`: starts mpirun, and starts it again when the job fails.
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <thread>

#include "comm/launcher.hpp"
#include "kernels/core/error.hpp"
#include "launch/cli/commands.hpp"
#include "launch/run_ranks.hpp"
#include "runtime/train/stop_signals.hpp"

namespace lockstep {
namespace {

constexpr int kCannotRun = 127;

std::vector<std::string> mpirun_command(const Arguments& arguments) {
  std::vector<std::string> words{"mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--stdin",
                                 "none"};
  if (!arguments.hostfile.empty()) words.insert(words.end(), {"--hostfile", arguments.hostfile});
  words.insert(words.end(),
               {"-np", std::to_string(arguments.ranks.value_or(1)), std::filesystem::read_symlink("/proc/self/exe"),
                "train", "--out=" + arguments.out, "--device", kDeviceNames.at(static_cast<size_t>(arguments.device))});
  for (const std::string& assignment : arguments.overrides) words.push_back("--set=" + assignment);
  words.push_back(arguments.subject);
  return words;
}

// In a process group of its own, so that Ctrl-C does not make mpirun kill the ranks. It ends if this process does.
pid_t spawn(std::vector<std::string> words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  const pid_t child = fork();
  if (child < 0) fail("cannot start {}: {}", words[0], std::strerror(errno));
  if (child > 0) return child;
  if (setpgid(0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGTERM) == 0) execvp(pointers[0], pointers.data());
  _exit(kCannotRun);
}

// Passes a stop on as SIGUSR1, after which mpirun leaves the ranks time. One sent before they exist is lost.
int exit_code_of(pid_t launcher) {
  constexpr int kPollsPerReminder = 250;
  for (int polls_since_stop = 0;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    int status = 0;
    const pid_t ended = waitpid(launcher, &status, WNOHANG);
    if (ended < 0) fail("cannot wait for mpirun: {}", std::strerror(errno));
    if (ended > 0) return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (StopSignals::have_come() && polls_since_stop++ % kPollsPerReminder == 0) kill(launcher, SIGUSR1);
  }
}

}  // namespace

void supervise_training(const World& world, const Arguments& arguments) {
  const int restarts = arguments.restarts.value_or(0);
  world.together([&] {
    if (find_launcher().offers_mpi) refuse("--ranks and --restarts start mpirun themselves; run them without it");
    if (arguments.ranks.value_or(1) < 1 || restarts < 0)
      refuse("--ranks must be at least 1, and --restarts at least 0");
  });
  const StopSignals signals;
  for (int restart = 1;; ++restart) {
    const int code = exit_code_of(spawn(mpirun_command(arguments)));
    if (code == kDone) return;
    if (code == kCannotRun) fail("cannot run mpirun; install Open MPI and put it on the PATH");
    if (code == kBadInput) throw QuietExit{kBadInput};
    if (code == kStopped || code == 128 + SIGUSR1) throw QuietExit{kStopped};  // the second before any work was done
    if (restart > restarts || StopSignals::have_come()) throw QuietExit{kFailure};
    print_warning(fmt::format("the job failed with exit code {}; restart {} of {}", code, restart, restarts));
  }
}

}  // namespace lockstep

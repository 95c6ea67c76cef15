#include "launch/cli/mpirun.hpp"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <thread>

#include "kernels/core/error.hpp"
#include "runtime/train/stop_signals.hpp"

namespace lockstep {
namespace {

constexpr int kCannotRun = 127;

std::vector<std::string> mpirun_command(const Arguments& arguments, int ranks,
                                        const std::vector<std::string>& command) {
  std::vector<std::string> words{"mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--stdin",
                                 "none"};
  if (!arguments.hostfile.empty()) words.insert(words.end(), {"--hostfile", arguments.hostfile});
  words.insert(words.end(), {"-np", std::to_string(ranks), std::filesystem::read_symlink("/proc/self/exe")});
  words.insert(words.end(), command.begin(), command.end());
  words.insert(words.end(), {"--device", kDeviceNames.at(static_cast<size_t>(arguments.device))});
  if (!arguments.trace.empty()) words.push_back("--trace=" + arguments.trace);
  for (const std::string& assignment : arguments.overrides) words.push_back("--set=" + assignment);
  words.push_back(arguments.subject);
  return words;
}

// In a process group of its own, so that Ctrl-C does not make mpirun kill the ranks. It ends if this process does.
pid_t spawn(std::vector<std::string> words, int output) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  const pid_t child = fork();
  if (child < 0) fail("cannot start {}: {}", words[0], std::strerror(errno));
  if (child > 0) return child;
  if (setpgid(0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && dup2(output, STDOUT_FILENO) >= 0)
    execvp(pointers[0], pointers.data());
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

int run_under_mpirun(const Arguments& arguments, int ranks, const std::vector<std::string>& command, int output) {
  const int code = exit_code_of(spawn(mpirun_command(arguments, ranks, command), output));
  if (code == kCannotRun) fail("cannot run mpirun; install Open MPI and put it on the PATH");
  return code;
}

}  // namespace lockstep

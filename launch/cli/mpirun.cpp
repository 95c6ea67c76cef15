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

#include "comm/world/environment.hpp"
#include "kernels/core/error.hpp"
#include "kernels/system/read_errors.hpp"
#include "launch/console/stop_signals.hpp"

namespace lockstep {
namespace {

constexpr int kCannotRun = 127;

std::vector<std::string> mpirun_command(const Arguments& arguments, int ranks,
                                        const std::vector<std::string>& command) {
  std::vector<std::string> words{"mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "--stdin",
                                 "none"};
  if (!arguments.hostfile.empty()) words.insert(words.end(), {"--hostfile", arguments.hostfile});
  for (const auto& [name, value] : own_environment()) {
    if (belongs_to_job(name)) words.insert(words.end(), {"-x", name});
  }
  words.insert(words.end(), {"-np", std::to_string(ranks), std::filesystem::read_symlink("/proc/self/exe")});
  words.insert(words.end(), command.begin(), command.end());
  words.insert(words.end(), {"--device", kDeviceNames.at(static_cast<size_t>(arguments.device))});
  if (!arguments.trace.empty()) words.push_back("--trace=" + arguments.trace);
  for (const std::string& assignment : arguments.overrides) words.push_back("--set=" + assignment);
  if (!arguments.subject.empty()) words.push_back(arguments.subject);
  return words;
}

std::vector<std::string> mpirun_environment() {
  Environment variables = own_environment();
  // Inside a step of Slurm's, mpirun starts its daemons as another step on the same cores.
  if (variables.contains("SLURM_STEP_ID")) variables.emplace("SLURM_OVERLAP", "1");
  std::vector<std::string> assignments;
  for (const auto& [name, value] : variables) {
    if (!belongs_to_launcher(name)) assignments.push_back(fmt::format("{}={}", name, value));
  }
  return assignments;
}

std::vector<char*> null_ended(std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  std::ranges::transform(words, pointers.begin(), [](std::string& word) { return word.data(); });
  return pointers;
}

// mpirun would kill the ranks on Ctrl-C, a hang-up or a closed pipe. So it has a process group of its own, and the
// last two are blocked. It ends if this process does.
pid_t spawn(std::vector<std::string> words, int output) {
  std::vector<std::string> environment = mpirun_environment();
  const std::vector<char*> word_list = null_ended(words), environment_list = null_ended(environment);
  sigset_t blocked;
  sigemptyset(&blocked);
  for (const int signal : {SIGHUP, SIGPIPE}) sigaddset(&blocked, signal);
  const pid_t child = fork();
  if (child < 0) fail("cannot start {}: {}", words[0], std::strerror(errno));
  if (child > 0) return child;
  if (setpgid(0, 0) == 0 && prctl(PR_SET_PDEATHSIG, SIGTERM) == 0 && dup2(output, STDOUT_FILENO) >= 0 &&
      sigprocmask(SIG_BLOCK, &blocked, nullptr) == 0)
    execvpe(word_list[0], word_list.data(), environment_list.data());
  _exit(kCannotRun);
}

// Passes a stop on as SIGUSR1, after which mpirun leaves the ranks time. One sent before they exist is lost.
int exit_code_of(pid_t launcher, bool can_save) {
  constexpr int kPollsPerReminder = 250;
  for (int polls_since_stop = 0;; std::this_thread::sleep_for(std::chrono::milliseconds(20))) {
    int status = 0;
    const pid_t ended = waitpid(launcher, &status, WNOHANG);
    if (ended < 0) fail("cannot wait for mpirun: {}", std::strerror(errno));
    if (ended > 0) return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
    if (can_save && StopSignals::have_come() && polls_since_stop++ % kPollsPerReminder == 0) kill(launcher, SIGUSR1);
  }
}

}  // namespace

int run_under_mpirun(const World& world, const Arguments& arguments, int ranks, const std::vector<std::string>& command,
                     int output) {
  world.together([&] {
    if (!arguments.hostfile.empty() && access(arguments.hostfile.c_str(), R_OK) != 0) cannot_read(arguments.hostfile);
  });
  const Watchdog::Phase ranks_watch_themselves(world.watchdog(), {nullptr});
  const int code = exit_code_of(spawn(mpirun_command(arguments, ranks, command), output), command.at(0) == "train");
  if (code == kCannotRun) fail("cannot run mpirun; install Open MPI and put it on the PATH");
  return code;
}

}  // namespace lockstep

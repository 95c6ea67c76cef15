#include "tests/support/process.hpp"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

#include "kernels/core/error.hpp"
#include "tests/support/checks.hpp"

namespace lockstep::test {
namespace {

constexpr int kHung = 124;

// Shared memory and loopback only. As variables, they also reach an mpirun that lockstep starts.
constexpr const char* kMpiSettings =
    "NCCL_SOCKET_IFNAME=lo OMPI_MCA_pml=ob1 OMPI_MCA_btl=self,vader OMPI_MCA_oob_tcp_if_include=lo "
    "OMPI_MCA_btl_vader_backing_directory=\"$TMPDIR\"";

// Empty if the process is gone.
std::string about(pid_t process, const char* file) {
  std::ostringstream text;
  text << std::ifstream(fmt::format("/proc/{}/{}", process, file)).rdbuf();
  return text.str();
}

}  // namespace

std::string for_shell(const std::string& word) {
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + "'";
}

bool eventually(const std::function<bool()>& condition, double seconds) {
  const auto deadline = std::chrono::steady_clock::now() + std::chrono::duration<double>(seconds);
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::milliseconds(5));
  }
  return true;
}

Running::Running(const Scratch& folder, const std::vector<std::string>& words, const Launch& launch) {
  const std::filesystem::path build = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  // Open MPI does not free all that it allocates.
  const std::string mpirun =
      fmt::format("mpirun --allow-run-as-root --oversubscribe -x LSAN_OPTIONS=detect_leaks=0 {} -np {}",
                  launch.mpirun_options.empty() ? "--bind-to none" : launch.mpirun_options, launch.ranks);
  std::string command = fmt::format("cd {} && export TMPDIR={} && export {} {} && exec {} {} {} {}",
                                    for_shell(folder.path()), for_shell(own_.path()), kMpiSettings,
                                    launch.backend.is_gpu() ? "" : "CUDA_VISIBLE_DEVICES=", launch.around_launcher,
                                    launch.ranks > 1 ? mpirun : "", launch.around_rank, for_shell(build / words.at(0)));
  for (size_t i = 1; i < words.size(); ++i) command += " " + for_shell(words[i]);
  command += fmt::format(" </dev/null >{} 2>{}", for_shell(own_.write("out", "")), for_shell(own_.write("err", "")));
  launcher_ = fork();
  if (launcher_ < 0) fail("cannot fork");
  if (launcher_ > 0) return;
  if (setsid() > 0 && prctl(PR_SET_PDEATHSIG, SIGTERM) == 0) execl("/bin/sh", "sh", "-c", command.c_str(), nullptr);
  _exit(127);
}

std::vector<pid_t> Running::processes() const {
  std::vector<pid_t> found;
  for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
    const std::string name = entry.path().filename();
    if (std::isdigit(name[0]) == 0) continue;
    const pid_t process = std::stoi(name);
    if (getsid(process) == launcher_ && !contains(about(process, "stat"), ") Z ")) found.push_back(process);
  }
  return found;
}

pid_t Running::rank(int number) const {
  for (const pid_t process : processes()) {
    if (contains(about(process, "environ"), fmt::format("OMPI_COMM_WORLD_RANK={}{}", number, '\0'))) return process;
  }
  fail("rank {} is not running", number);
}

bool Running::has_ended() {
  int status = 0;
  if (!code_ && waitpid(launcher_, &status, WNOHANG) == launcher_)
    code_ = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
  return code_.has_value();
}

testing::AssertionResult Running::reaches(const std::function<bool()>& condition) {
  eventually([&] { return condition() || has_ended(); });
  if (condition()) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "exit code " << code_.value_or(kHung) << "\n"
                                     << own_.read("out") << own_.read("err");
}

testing::AssertionResult Running::prints(const std::string& text) {
  return reaches([&] { return occurrences(own_.read("out"), text) > 0; });
}

Outcome Running::wait() {
  eventually([&] { return has_ended(); });
  return {code_.value_or(kHung), own_.read("out"), own_.read("err")};
}

void Running::kill_all() {
  if (!has_ended()) kill(launcher_, SIGKILL);
  eventually([&] {
    const std::vector<pid_t> left = processes();
    for (const pid_t process : left) kill(process, SIGKILL);
    return has_ended() && left.empty();
  });
}

Outcome run_program(const Scratch& folder, const std::vector<std::string>& words, const Launch& launch) {
  return Running(folder, words, launch).wait();
}

Outcome run_lockstep(const Scratch& folder, std::vector<std::string> words, const Launch& launch) {
  words.insert(words.begin(), "lockstep");
  words.insert(words.end(), {"--device", launch.backend.device_name()});
  return run_program(folder, words, launch);
}

testing::AssertionResult succeeded(const Outcome& outcome) {
  if (outcome.code == 0) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "exit code " << outcome.code << "\n" << outcome.out << outcome.err;
}

testing::AssertionResult failed_once(const Outcome& outcome, int code, const std::vector<std::string>& parts) {
  const int messages = occurrences(outcome.err, "lockstep: error: ");
  if (outcome.code != code || messages != 1)
    return testing::AssertionFailure() << "exit code " << outcome.code << ", " << messages << " messages\n"
                                       << outcome.err;
  for (const std::string& part : parts) {
    if (auto result = contains(outcome.err, part); !result) return result;
  }
  return testing::AssertionSuccess();
}

}  // namespace lockstep::test

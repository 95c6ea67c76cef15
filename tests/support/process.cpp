#include "tests/support/process.hpp"

#include <fmt/core.h>
#include <sys/wait.h>

#include <cstdlib>

#include "tests/support/checks.hpp"

namespace lockstep::test {
namespace {

// Shared memory and loopback only.
constexpr const char* kMpirun =
    "mpirun --allow-run-as-root --oversubscribe --bind-to none -x NCCL_SOCKET_IFNAME=lo "
    "--mca pml ob1 --mca btl self,vader --mca oob_tcp_if_include lo";

std::string for_shell(const std::string& word) {
  std::string text = "'";
  for (const char letter : word) text += letter == '\'' ? "'\\''" : std::string(1, letter);
  return text + "'";
}

}  // namespace

Outcome run_program(const Scratch& folder, const std::vector<std::string>& words, const Launch& launch) {
  const std::filesystem::path build = std::filesystem::read_symlink("/proc/self/exe").parent_path().parent_path();
  // Also Open MPI's TMPDIR, since launchers that share one race to make their folders in it.
  const Scratch own;
  std::string command = fmt::format("cd {} && TMPDIR={} {} timeout --kill-after 10 120 {} {}", for_shell(folder.path()),
                                    for_shell(own.path()), launch.backend.is_gpu() ? "" : "CUDA_VISIBLE_DEVICES=",
                                    launch.ranks > 1 ? fmt::format("{} -np {}", kMpirun, launch.ranks) : "",
                                    for_shell(build / words.at(0)));
  for (size_t i = 1; i < words.size(); ++i) command += " " + for_shell(words[i]);
  command += fmt::format(" </dev/null >{} 2>{}", for_shell(own / "out"), for_shell(own / "err"));
  const int status = std::system(command.c_str());
  return {WIFEXITED(status) ? WEXITSTATUS(status) : -1, own.read("out"), own.read("err")};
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

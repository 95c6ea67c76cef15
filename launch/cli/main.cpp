#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstdio>
#include <optional>
#include <string_view>

#include "launch/cli/commands.hpp"
#include "launch/cli/outputs.hpp"
#include "launch/console/standard_output.hpp"
#include "launch/console/stop_signals.hpp"
#include "launch/run_ranks.hpp"
#include "runtime/formats/bytes/watched_file.hpp"

namespace lockstep {
namespace {

void prepare_standard_streams() {
  // A file of ours would take a closed stream's number, and get its text. This stand-in fails each write.
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
    if (fcntl(stream, F_GETFD) < 0) open("/dev/null", O_RDONLY);
  }
  std::signal(SIGPIPE, [](int /*signal*/) {});  // programs that we start would inherit SIG_IGN
  // With room for a command's whole result, a write fails in write_output(), which keeps the reason.
  static std::array<char, size_t{1} << 20U> buffer;
  if (isatty(STDOUT_FILENO) == 0) std::setvbuf(stdout, buffer.data(), _IOFBF, buffer.size());
}

int exit_code_after_output(int code) {
  write_output();
  const auto reason = output_failure();
  const bool has_stopped_for_it = code == kStopped && !StopSignals::were_sent();
  if (!reason || (code != kDone && !has_stopped_for_it)) return code;
  print_error(fmt::format("cannot write to standard output: {}{}", *reason,
                          has_stopped_for_it ? "; the run is saved, and the same command resumes" : ""));
  return kFailure;
}

}  // namespace
}  // namespace lockstep

int main(int count, char** words) {
  using namespace lockstep;
  prepare_standard_streams();
  const std::string_view command = count > 1 ? words[1] : "";
  // A stop may be asked for at any time, also while MPI starts or the data is read.
  std::optional<StopSignals> signals;
  if (command == "train") signals.emplace();
  return exit_code_after_output(run_ranks([&](const World& world) {
    Arguments arguments;
    world.together([&] {
      arguments = parse_arguments({words + 1, words + count});
      if (world.is_root() && arguments.command) check_outputs_spare_inputs(command, arguments);
    });
    if (world.is_root()) write_output(arguments.message);
    if (arguments.command) arguments.command(world, arguments);
    check_watched_files();
    write_output();
  }));
}

#include "launch/run_ranks.hpp"

#include <csignal>
#include <exception>
#include <thread>

#include "comm/world/launcher.hpp"
#include "kernels/core/error.hpp"
#include "launch/console/stop_signals.hpp"
#include "runtime/train/trainer.hpp"

namespace lockstep {
namespace {

using namespace std::chrono_literals;

const World* running_world = nullptr;

// A launcher sends SIGTERM to the other ranks when the first exits with an error, and Slurm then reports the signal
// in place of the code. So ranks that are about to exit take no more notice of it.
void outlast_the_launchers_signal() { [[maybe_unused]] static const auto* const kNeverEnding = new StopSignals; }

// An error of one rank's own must not unwind: destructors would wait for collectives that can no longer finish.
// So nothing catches it, and it arrives here with the stack intact.
[[noreturn]] void end_all_ranks() {
  std::string message = "an unknown failure";
  ExitCode code = kFailure;
  try {
    if (std::current_exception()) throw;
  } catch (const InputError& error) {
    message = error.what();
    code = kBadInput;
  } catch (const std::exception& error) {
    message = error.what();
  } catch (...) {
    message = "an exception of an unknown type";
  }
  if (running_world == nullptr) {
    outlast_the_launchers_signal();
    // Ranks that a launcher started but MPI has not joined all refuse alike. The first speaks for them.
    if (code != kBadInput || find_launcher().rank == 0) abort_job(message, code);
    std::this_thread::sleep_for(1s);
    std::_Exit(code);
  }
  const World& world = *running_world;
  if (world.size() == 1 || (world.is_root() && code == kBadInput)) abort_job(message, code);
  // If all ranks have this error, the root ends them before they repeat it. A broken link may be a dead peer's doing.
  std::this_thread::sleep_for(world.is_root() ? 1s : 2s + 100ms * std::min(world.rank(), 20));
  if (const std::string silent = world.watchdog().silent_for(0.9); !silent.empty())
    message += "; there is no answer from " + silent;
  abort_job(fmt::format("rank {} on {}: {}", world.rank(), World::host(), message), code);
}

}  // namespace

int run_ranks(const std::function<void(const World&)>& work) {
  const std::terminate_handler earlier = std::set_terminate(end_all_ranks);
  std::signal(SIGXFSZ, SIG_IGN);  // a file size limit then fails the write, as a full disk does
  const World world;
  running_world = &world;
  int code = kDone;
  try {
    work(world);
  } catch (const SharedError& error) {
    std::fflush(stdout);
    if (world.is_root()) print_error(error.what());
    code = error.is_bad_input ? kBadInput : kFailure;
  } catch (const Stopped&) {
    code = kStopped;
  } catch (const QuietExit& exit) {
    code = exit.code;
  }
  std::fflush(stdout);
  if (code != kDone && world.size() > 1) outlast_the_launchers_signal();
  running_world = nullptr;
  std::set_terminate(earlier);
  return code;
}

}  // namespace lockstep

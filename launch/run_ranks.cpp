#include "launch/run_ranks.hpp"

#include <exception>
#include <thread>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

const World* running_world = nullptr;

void print_error(const std::string& message) {
  std::fflush(stdout);
  std::fputs(fmt::format("lockstep: error: {}\n", message).c_str(), stderr);
}

// An error of one rank's own must not unwind: destructors would wait for collectives that can no longer finish.
// So nothing catches it, and it arrives here with the stack intact.
[[noreturn]] void end_all_ranks() {
  std::string message = "an unknown failure";
  int code = kFailure;
  try {
    if (std::current_exception()) throw;
  } catch (const InputError& error) {
    message = error.what();
    code = kBadInput;
  } catch (const std::exception& error) {
    message = error.what();
  } catch (...) {
  }
  if (running_world == nullptr) {
    print_error(message);
    std::_Exit(code);
  }
  const World& world = *running_world;
  // If all ranks have this error, the root ends them before they repeat it.
  if (!world.is_root()) std::this_thread::sleep_for(std::chrono::milliseconds(1000 + 100 * std::min(world.rank(), 20)));
  const bool names_rank = world.size() > 1 && !(world.is_root() && code == kBadInput);
  print_error(names_rank ? fmt::format("rank {} on {}: {}", world.rank(), World::host(), message) : message);
  world.abort(code);
}

}  // namespace

int run_ranks(const std::function<void(const World&)>& work) {
  const std::terminate_handler earlier = std::set_terminate(end_all_ranks);
  const World world;
  running_world = &world;
  int code = kDone;
  try {
    work(world);
  } catch (const SharedError& error) {
    if (world.is_root()) print_error(error.what());
    code = error.is_bad_input ? kBadInput : kFailure;
  }
  running_world = nullptr;
  std::set_terminate(earlier);
  return code;
}

}  // namespace lockstep

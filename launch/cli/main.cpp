#include <cstdio>
#include <optional>
#include <string_view>

#include "launch/cli/commands.hpp"
#include "launch/run_ranks.hpp"
#include "runtime/train/stop_signals.hpp"

int main(int count, char** words) {
  // A stop may be asked for at any time, also while MPI starts or the data is read.
  std::optional<lockstep::StopSignals> signals;
  if (count > 1 && std::string_view(words[1]) == "train") signals.emplace();
  return lockstep::run_ranks([&](const lockstep::World& world) {
    lockstep::Arguments arguments;
    world.together([&] { arguments = lockstep::parse_arguments({words + 1, words + count}); });
    if (world.is_root()) std::fputs(arguments.message.c_str(), stdout);
    if (arguments.command) arguments.command(world, arguments);
  });
}

#include <cstdio>

#include "launch/cli/commands.hpp"
#include "launch/run_ranks.hpp"

int main(int count, char** words) {
  return lockstep::run_ranks([&](const lockstep::World& world) {
    lockstep::Arguments arguments;
    world.together([&] { arguments = lockstep::parse_arguments({words + 1, words + count}); });
    if (world.is_root()) std::fputs(arguments.message.c_str(), stdout);
    if (arguments.command) arguments.command(world, arguments);
  });
}

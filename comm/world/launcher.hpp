// What the program that started this process says in the environment.
#pragma once

#include <string>

namespace lockstep {

struct Launcher {
  std::string size_variable{};  // empty without a launcher
  int size = 1, rank = 0;
  bool offers_mpi = false;
};

Launcher find_launcher();

// Makes mpirun exit at once, if it is this process's parent. Its daemons then end the ranks that they can reach.
void dismiss_mpirun();

// The variable's value, or `fallback` if it is not set to a number.
int number_in_environment(const char* name, int fallback);

}  // namespace lockstep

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

// The variable's value, or `fallback` if it is not set to a number.
int number_in_environment(const char* name, int fallback);

}  // namespace lockstep

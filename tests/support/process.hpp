// Runs the built programs as a user would. They are found relative to the test program.
#pragma once

#include <sys/types.h>

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "tests/support/backend.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::test {

struct Outcome {
  int code;  // 124 if the program hung
  std::string out, err;
};

struct Launch {
  int ranks = 1;  // more than one run under mpirun
  Backend backend = kCpu;
  // Shell text: a command that runs the launcher, more options for mpirun, and a command that runs each rank.
  std::string around_launcher{}, mpirun_options{}, around_rank{};
};

// A program that runs beside the test, in a session of its own. All of that session ends with this object.
class Running {
 public:
  // `words` starts with a path below the build folder. The program runs in `folder`, and sees GPUs only if the
  // back end is one.
  Running(const Scratch& folder, const std::vector<std::string>& words, const Launch& launch);
  Running(const Running&) = delete;
  Running& operator=(const Running&) = delete;
  ~Running() { kill_all(); }

  pid_t launcher() const { return launcher_; }
  // Throws if there is no such process.
  pid_t rank(int number) const;
  std::vector<pid_t> processes() const;

  // Waits for `condition`, and fails if the program ends or hangs first.
  testing::AssertionResult reaches(const std::function<bool()>& condition);
  testing::AssertionResult prints(const std::string& text);
  Outcome wait();
  void kill_all();

 private:
  bool has_ended();

  Scratch own_;  // also Open MPI's TMPDIR, since launchers that share one race to make their folders in it
  pid_t launcher_;
  std::optional<int> code_;
};

std::string for_shell(const std::string& word);
// Polls for up to `seconds`.
bool eventually(const std::function<bool()>& condition, double seconds = 120);

Outcome run_program(const Scratch& folder, const std::vector<std::string>& words, const Launch& launch = {});

// The lockstep program, with the back end's --device.
Outcome run_lockstep(const Scratch& folder, std::vector<std::string> words, const Launch& launch = {});

testing::AssertionResult succeeded(const Outcome& outcome);
// Ended with `code` and exactly one error message, which holds all of `parts`.
testing::AssertionResult failed_once(const Outcome& outcome, int code, const std::vector<std::string>& parts);

}  // namespace lockstep::test

// Jobs to interrupt, and ways to look at what they leave.
#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "runtime/run_folder/checkpoint_folder.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/process.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {

using Overrides = std::vector<std::string>;

// Each has dropout, optimizer state, a short last batch, and five steps to the epoch.
extern const char* const kDenseJob;
extern const char* const kConvolutionJob;
extern const char* const kStatefulJob;

// A run that goes on until something ends it.
inline const Overrides kEndless{"train.steps=100000000", "train.checkpoint_every=3"};

Overrides operator+(Overrides first, const Overrides& second);

// A folder with job.yaml and its data, in which runs are started.
class Runs : public Scratch {
 public:
  explicit Runs(const std::string& job = kDenseJob, Launch how = {.ranks = 2});

  std::vector<std::string> words(const std::string& run, const Overrides& overrides) const;
  Running start(const std::string& run, const Overrides& overrides) const;
  Outcome train(const std::string& run, const Overrides& overrides = {}) const;

  // Newest first.
  std::vector<std::filesystem::path> checkpoints(const std::string& run) const;
  // That of the newest checkpoint, by its name; 0 without one.
  int saved_step(const std::string& run) const;
  testing::AssertionResult saves_again(Running& job, const std::string& run) const;

  // Copies a finished run, as it was before its last `dropped` checkpoints, with the later metrics still there.
  void copy_unfinished(const std::string& from, const std::string& to, int dropped) const;
  // The weights and the metrics, bit for bit.
  testing::AssertionResult are_identical(const std::string& run, const std::string& other) const;
  // Takes an interrupted endless run a few steps further, and compares it with one that was never interrupted.
  testing::AssertionResult resumes_exactly(const std::string& run) const;

  Launch launch;
};

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count(); }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

// Whether this process may make the namespaces that `unshare` takes these options for.
bool may_unshare(const std::string& options);

}  // namespace lockstep::test

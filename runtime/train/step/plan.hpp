#pragma once

#include <map>
#include <memory>
#include <set>

#include "runtime/inference/evaluator.hpp"
#include "runtime/train/step/training_step.hpp"

namespace lockstep {

// A job made ready on one rank: its programs planned, its data checked and its memory counted.
class Plan {
 public:
  // Collective. Refuses a job that cannot run or that differs between ranks, and allocates nothing on the device.
  // `job` must outlive the plan. One that `resumes` starts from zeros, for a checkpoint to replace.
  Plan(const Rank& rank, const Job& job, bool resumes = false);

  // Collective. Allocates, loads the data and the initial weights, and captures the programs. A run that
  // resumes passes the root's `kept` choice of kernels, so that it goes on with the same rounding.
  void start(const Tuning& kept = {});

  Replica& replica() { return *replica_; }
  TrainingStep& step() { return *step_; }
  Evaluator* valid() { return valid_.get(); }
  Evaluator* test() { return test_.get(); }
  bool is_resident() const { return step_->loader().is_resident(); }
  size_t device_bytes() const;
  // Of this rank's part of each column, by role: data.train.input and so on.
  const std::map<std::string, Checksum>& part_checksums() const { return part_checksums_; }

 private:
  void build(const Rank& rank, const Job& job);
  void check_data(const std::string& name, const DataSet& set, const DataRules& rules);
  void check_settings(const TrainSettings& settings) const;
  std::vector<Evaluator*> evaluators() const;
  std::vector<Program*> programs() const;

  bool resident_ = false;
  std::unique_ptr<Replica> replica_;
  std::unique_ptr<TrainingStep> step_;
  std::unique_ptr<Evaluator> valid_, test_;
  HostWeights initial_weights_;
  std::map<std::string, Checksum> part_checksums_;
};

}  // namespace lockstep

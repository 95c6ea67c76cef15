#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "comm/rank.hpp"
#include "runtime/inference/generator.hpp"

namespace lockstep {

inline constexpr std::array kDeviceNames{"auto", "cpu", "cuda"};  // in the order of DeviceChoice

struct Arguments {
  std::function<void(const World&, const Arguments&)> command;  // empty if only `message` is to be printed
  std::string message;

  std::string subject;  // the job file or the run folder
  DeviceChoice device = DeviceChoice::automatic;
  std::vector<std::string> overrides;
  std::vector<std::string> inputs, keys, labels, kept;
  std::vector<std::string> targets, example_weights, lengths;  // like inputs and keys, each may start with NAME=
  std::string target;                                          // for `init`
  std::string weights;
  std::string out, output, hostfile;
  std::optional<int> ranks, restarts;
  bool probabilities = false, losses = false, says_folds = false, json = false, profile = false, predicts = false;
  Sampling sampling;
  std::string trace;
  std::optional<std::string> rank_counts;
  std::optional<int> emulate;
  bool writes_no_files = false;
  std::string signal, background;
  std::vector<std::string> efficiencies;
  bool tests_overtraining = false, ranks_features = false;
  std::vector<std::string> runs;  // to compare
};

Arguments parse_arguments(const std::vector<std::string>& words);
// Collective. Of a job with folds, the first one.
Job job_of(const World& world, const Arguments& arguments);

void train_command(const World& world, const Arguments& arguments);
void supervise_training(const World& world, const Arguments& arguments);
void scale_command(const World& world, const Arguments& arguments);
void doctor_command(const World& world, const Arguments& arguments);
void supervise_doctor(const World& world, const Arguments& arguments);
void check_command(const World& world, const Arguments& arguments);
void init_command(const World& world, const Arguments& arguments);
void eval_command(const World& world, const Arguments& arguments);
void compare_command(const World& world, const Arguments& arguments);
void export_command(const World& world, const Arguments& arguments);
void predict_command(const World& world, const Arguments& arguments);
void generate_command(const World& world, const Arguments& arguments);
void bench_command(const World& world, const Arguments& arguments);

}  // namespace lockstep

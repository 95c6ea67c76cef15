// The figures that need all of a set's outputs at once.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/formats/models/event_file.hpp"

namespace lockstep {

enum class Problem { regression, sigmoid, softmax };

// An output's score, with the weight that its row has for and against that output's class.
struct Ranked {
  double score;
  float positive, negative;
};

struct RocPoint {
  double false_rate, true_rate;
};

using Confusion = std::vector<std::vector<double>>;  // [true class][predicted class], summed weights

// A row for each example, or for each valid step.
struct Scores {
  Problem problem = Problem::regression;
  size_t cols = 0;
  std::vector<float> outputs{};  // [rows, cols]
  std::vector<float> targets{};  // [rows, cols], or a class for each row
  std::vector<float> weights{};

  size_t rows() const { return weights.size(); }
  float target(size_t row, size_t col) const;
  // Whether there are two classes, so that the last output says it all.
  bool is_binary() const { return cols == (problem == Problem::softmax ? 2 : 1); }

  // The scores are the log-odds of the output's class. Best first; empty if one is not finite.
  std::vector<Ranked> ranking(size_t col) const;
  // With more than two classes, the mean over those that occur of each against the rest.
  std::optional<double> auc() const;
  // Empty for several independent labels.
  Confusion confusion() const;
  // mae, rmse and r2; the last is the mean over the outputs.
  NamedValues errors() const;
};

// A point for each distinct score. Empty unless both sides have a positive weight.
std::vector<RocPoint> roc_curve(std::span<const Ranked> ranking);
double area_under(std::span<const RocPoint> curve);

}  // namespace lockstep

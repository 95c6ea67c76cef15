// The figures that need all of a set's outputs at once.
#pragma once

#include <optional>
#include <span>
#include <vector>

#include "runtime/formats/models/event_file.hpp"

namespace lockstep {

enum class Problem { regression, sigmoid, softmax };

struct ClassPair {
  size_t signal;
  std::optional<size_t> background{};  // by default all other classes
};

// A row's score, with the weight that it has as signal and as background.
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
  // What a regression's outputs and targets lack of their values, for each column. Leaving it off keeps more digits.
  std::vector<double> offsets{};

  size_t rows() const { return weights.size(); }
  float target(size_t row, size_t col) const;
  double offset(size_t col) const { return offsets.empty() ? 0 : offsets[col % offsets.size()]; }
  // Adds the rows that the same head gave for another set, or in another model.
  void append(const Scores& more);

  // 0 for a regression. A lone logit stands for two classes.
  size_t classes() const { return problem == Problem::regression ? 0 : cols == 1 ? 2 : cols; }
  // Whether there are two classes, so that the last output says it all.
  bool is_binary() const { return cols == (problem == Problem::softmax ? 2 : 1); }
  // How much of the row belongs to that class, from 0 to 1.
  float share(size_t row, size_t index) const;
  // The class with the greatest share.
  size_t label(size_t row) const;
  // Of the signal against the background. Probabilities near 0 and 1 would round into ties.
  double log_odds(size_t row, const ClassPair& pair) const;

  // The rows of the pair's classes by their log-odds, highest first; empty if one is not finite.
  // A class that is paired with itself gives its own rows, scored against all other classes.
  std::vector<Ranked> ranking(const ClassPair& pair) const;
  // With more than two classes, the mean over those that occur of each against the rest.
  std::optional<double> auc() const;
  // Empty for several independent labels.
  Confusion confusion() const;
  // mae, rmse and r2; the last is the mean over the outputs.
  NamedValues errors() const;
};

double probability_of(double log_odds);

// A point for each distinct score. Empty unless both sides have a positive weight.
std::vector<RocPoint> roc_curve(std::span<const Ranked> ranking);
double area_under(std::span<const RocPoint> curve);

}  // namespace lockstep

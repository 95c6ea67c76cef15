// How much of one class a cut on the score rejects, while it keeps a share of another.
#pragma once

#include <array>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "runtime/results/scores.hpp"

namespace lockstep {

inline constexpr std::array kUsualEfficiencies{0.3, 0.5, 0.7, 0.9};

// What passes a cut: the rows whose score is at least that.
struct WorkingPoint {
  double log_odds;
  double signal_efficiency, background_efficiency;
  double background_uncertainty;  // the binomial one of its efficiency

  // As a probability: the signal's, out of that of signal and background together.
  double cut() const;
  // Empty unless some weight of the background passes.
  std::optional<double> rejection() const;
  std::optional<double> rejection_uncertainty() const;

  std::string rejection_text() const;
  // Rounded down, so that the rows at the cut still pass. It has more digits near 1.
  std::string cut_text() const;
};

// A point for each distinct score, from the highest down. Empty unless both sides have a positive weight.
std::vector<WorkingPoint> working_points(const Scores& scores, const ClassPair& pair);
// The first of those, which must not be empty, that keeps at least that share of the signal.
const WorkingPoint& point_at(std::span<const WorkingPoint> points, double efficiency);

// What a cut applies to, in words.
std::string cut_meaning(const Scores& scores);

// The pairs with that signal and that background. If neither is given, those that are few enough to show unasked.
// `classes` are the names, if there are any.
std::vector<ClassPair> pairs_to_show(const Scores& scores, std::span<const std::string> classes,
                                     std::optional<size_t> signal = {}, std::optional<size_t> background = {});

}  // namespace lockstep

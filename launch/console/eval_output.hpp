// What `eval` prints.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/inference/metrics.hpp"
#include "runtime/job/job.hpp"
#include "runtime/results/features.hpp"

namespace lockstep {

// The working points to show. Classes are given by name, or else by number.
struct RejectionChoice {
  std::string signal{}, background{};  // empty for the usual ones
  std::vector<double> efficiencies{};  // likewise
};

struct EvalOutput {
  const Job& job;
  std::string set;
  int examples;
  std::string weights, weights_in_words;
  Metrics metrics;  // with its scores
  RejectionChoice choice{};
  std::optional<Metrics> training{};  // to test against
  std::optional<FeatureRanking> ranking{};

  // Both refuse classes that no head has.
  std::string json() const;
  std::string text() const;
};

}  // namespace lockstep

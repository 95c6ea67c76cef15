#pragma once

#include <optional>
#include <string>

#include "runtime/results/scores.hpp"

namespace lockstep {

// Over a whole set, and weighted.
struct Metrics {
  double loss = 0;                      // with the job's divisor, as in training
  std::optional<double> mean_loss{};    // divided by the summed weights
  std::optional<double> scaled_loss{};  // over standardised targets, if they have several units
  std::optional<double> accuracy{}, auc{};
  std::optional<double> perplexity{};  // for a class at each step
  NamedValues errors{};                // of a regression; from evaluate() on the root
  Confusion confusion{};               // likewise

  // Such as valid_loss.
  NamedValues named(const std::string& set) const;
};

}  // namespace lockstep

#pragma once

#include <memory>
#include <optional>
#include <string>

#include "runtime/results/scores.hpp"

namespace lockstep {

// Over a whole set, and weighted. A job with named heads has only its loss here, and all else under `heads`.
struct Metrics {
  double loss = 0;                      // with the job's divisor, as in training
  std::optional<double> mean_loss{};    // divided by the summed weights
  std::optional<double> scaled_loss{};  // over standardised targets, if it has several units
  std::optional<double> accuracy{}, auc{};
  std::optional<double> perplexity{};  // for a class at each step
  NamedValues errors{};                // of a regression; from evaluate() on the root
  Confusion confusion{};               // likewise
  std::string head{};
  std::vector<Metrics> heads{};
  std::shared_ptr<const Scores> scores{};  // that `errors` and `confusion` come from

  // By which the figures of several sets are joined. Weights are in the user's unit; `divisor` is that of `loss`.
  struct Sums {
    double loss, hits, weight, divisor;
  };
  Sums sums{};

  // Keeps them, and works out the figures that need all outputs at once.
  void take(std::shared_ptr<const Scores> all);
  // Such as valid_loss, and valid_flavour_auc for a head.
  NamedValues named(const std::string& set) const;
};

}  // namespace lockstep

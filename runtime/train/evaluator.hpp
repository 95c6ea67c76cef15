#pragma once

#include <array>
#include <memory>
#include <optional>

#include "runtime/data/widths.hpp"
#include "runtime/program/program.hpp"
#include "runtime/train/metrics_log.hpp"
#include "runtime/train/pass.hpp"

namespace lockstep {

// Over a whole set, and weighted.
struct Metrics {
  double loss = 0;
  std::optional<double> accuracy{};
  std::optional<double> perplexity{};  // for a class at each step

  // Such as valid_loss.
  NamedValues named(const std::string& set) const;
};

// Scores a set with the replica's current weights.
class Evaluator {
 public:
  Evaluator(Replica& replica, const DataSet& set, bool resident);

  Loader& loader() { return loader_; }
  const std::vector<std::unique_ptr<Program>>& programs() const { return by_width_; }
  const DataRules& rules() const { return rules_; }

  // Zeros for the figures that run() can give.
  Metrics offered() const;

  // Collective. Gives every rank the same figures.
  Metrics run();

 private:
  Replica& replica_;
  Loader loader_;
  DataRules rules_;
  int terms_per_row_ = 0;  // 0 without an accuracy
  bool has_perplexity_ = false;
  std::shared_ptr<Region> totals_ = make_region(sizeof(Totals<double>));
  Widths widths_;
  std::vector<std::unique_ptr<Program>> by_width_;
  std::array<std::unique_ptr<Event>, 8> batch_ends_;
};

}  // namespace lockstep

#pragma once

#include <memory>
#include <optional>

#include "runtime/program/program.hpp"
#include "runtime/train/pass.hpp"

namespace lockstep {

// Over a whole set, and weighted.
struct Metrics {
  double loss = 0;
  std::optional<double> accuracy{};
};

// Scores a set with the replica's current weights.
class Evaluator {
 public:
  Evaluator(Replica& replica, const DataSet& set, bool resident);

  Loader& loader() { return loader_; }
  Program& program() { return *program_; }
  const DataRules& rules() const { return rules_; }

  // Collective. Gives every rank the same figures.
  Metrics run();

 private:
  Replica& replica_;
  Loader loader_;
  DataRules rules_;
  int terms_per_row_ = 0;  // 0 without an accuracy
  std::shared_ptr<Region> totals_ = make_region(sizeof(Totals<double>));
  std::unique_ptr<Program> program_;
};

}  // namespace lockstep

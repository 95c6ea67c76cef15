#pragma once

#include <array>
#include <memory>
#include <optional>

#include "runtime/compiler/program/program.hpp"
#include "runtime/data/loading/widths.hpp"
#include "runtime/inference/metrics.hpp"
#include "runtime/inference/score_collector.hpp"

namespace lockstep {

// Scores a set with the replica's current weights.
class Evaluator {
 public:
  // Temporaries go into `arena`, by default the replica's, which cannot grow once its programs are loaded.
  Evaluator(Replica& replica, const DataSet& set, bool resident, const std::shared_ptr<Region>& arena = nullptr);
  // Keeps the set on the device if there is room now.
  Evaluator(Replica& replica, const DataSet& set);
  // Collective. One that is ready to run. For a `new_replica`, it also checks the set and loads the job's weights.
  static std::unique_ptr<Evaluator> started(Replica& replica, const DataSet& set, bool new_replica);
  // Collective. Checks and scores a set with the weights of a replica that has begun to train.
  static Metrics run_once(Replica& replica, const DataSet& set);

  Loader& loader() { return loader_; }
  std::vector<Program*> programs() const;
  const DataRules& rules() const { return rules_; }

  // Zeros for the figures that run() can give.
  Metrics offered() const;

  // Collective. Gives every rank the same figures. Unless `in_full`, only those that are cheap enough for each epoch.
  Metrics run(bool in_full = false);

  bool has_scores() const { return collector_ != nullptr; }
  // Collective. The root gets the set's outputs.
  const Scores& scores();

 private:
  void launch_all(ScoreCollector* collector);
  Totals<double> summed(Region& totals);
  Metrics summed_metrics();

  Replica& replica_;
  Loader loader_;
  DataRules rules_;
  int terms_per_row_ = 0;  // 0 without an accuracy
  bool has_perplexity_ = false, has_pixel_rows_ = false;
  std::shared_ptr<Region> totals_ = make_region(sizeof(Totals<double>));
  std::shared_ptr<Region> scaled_totals_;  // or null
  Widths widths_;
  std::unique_ptr<ScoreCollector> collector_;
  std::vector<std::unique_ptr<Program>> by_width_;
  std::array<std::unique_ptr<Event>, ScoreCollector::kBatchesUnderWay> batch_ends_;
};

// Collective. All figures for a set, with the weights that the job starts from and its standardisation.
Metrics evaluate(const Rank& rank, const Job& job, const DataSet& set);

}  // namespace lockstep

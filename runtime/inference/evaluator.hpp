#pragma once

#include <array>
#include <memory>
#include <optional>

#include "runtime/compiler/program/program.hpp"
#include "runtime/data/loading/widths.hpp"
#include "runtime/inference/head_evaluator.hpp"

namespace lockstep {

// Scores a set with the replica's current weights.
class Evaluator {
 public:
  // Temporaries go into `arena`, by default the replica's, which cannot grow once its programs are loaded.
  Evaluator(Replica& replica, const DataSet& set, bool resident, const std::shared_ptr<Region>& arena = nullptr);
  // Keeps the set on the device if there is room now.
  Evaluator(Replica& replica, const DataSet& set);
  // Collective. One that is ready to run. For a `new_replica`, it also checks the set and loads the job's weights.
  static std::unique_ptr<Evaluator> started(Replica& replica, const DataSet& set, bool new_replica,
                                            bool must_be_resident = false);
  // Collective. Checks and scores a set with the weights of a replica that has begun to train.
  static Metrics run_once(Replica& replica, const DataSet& set);

  Loader& loader() { return loader_; }
  std::vector<Program*> programs() const;
  const DataRules& rules() const { return rules_; }

  // Zeros for the figures that run() can give.
  Metrics offered() const;

  // Collective. Gives every rank the same figures. Unless `in_full`, only those that are cheap enough for each epoch.
  Metrics run(bool in_full = false);
  // Collective. The same for the set's first batches, without the figures that take all outputs.
  Metrics losses(int batches);

  // Collective. The root gets each head's outputs for the set. They are empty for a head that has too many.
  std::vector<Scores> scores();

 private:
  void launch_all(const std::vector<ScoreCollector*>& collectors, int most_batches = kMostSteps);

  Replica& replica_;
  Loader loader_;
  DataRules rules_;
  Widths widths_;
  std::vector<HeadEvaluator> heads_;
  std::vector<std::unique_ptr<Program>> by_width_;
  std::array<std::unique_ptr<Event>, ScoreCollector::kBatchesUnderWay> batch_ends_;
};

// From those of each of the job's heads.
Metrics metrics_of_job(const Job& job, std::vector<Metrics> heads);

// Collective. All figures for a set, with the weights that the job starts from and its standardisation.
Metrics evaluate(const Rank& rank, const Job& job, const DataSet& set);

}  // namespace lockstep

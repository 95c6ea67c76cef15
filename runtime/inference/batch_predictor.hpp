#pragma once

#include <memory>

#include "runtime/data/loading/given_batches.hpp"
#include "runtime/inference/predictor.hpp"

namespace lockstep {

// Collective. Gives every rank the same error if `work` throws on any, or if they do not all return the same text,
// which describes a batch. It costs less than World::together and a comparison would, so it can run at each step.
void agree_on_batch(const World& world, const std::function<std::string()>& work);

// Such a text, for a set with the inputs of the job's training set.
std::string shapes_of_inputs(const Job& job, const DataSet& set);
// The same, but it first refuses input that the job's model does not take.
std::string describe_input(const Job& job, const DataSet& set);

// Predicts for one set after another with a training replica's present weights. It plans anew only if a set has
// examples of another shape than the one before.
class BatchPredictor {
 public:
  explicit BatchPredictor(Replica& replica) : replica_(replica) {}

  // Collective. Every rank gets all outputs, by head.
  NamedTensors run(const DataSet& set, bool probabilities);

 private:
  Replica& replica_;
  std::string planned_for_;
  std::unique_ptr<GivenBatches> batches_;
  std::unique_ptr<Predictor> predictor_;
};

}  // namespace lockstep

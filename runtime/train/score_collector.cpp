#include "runtime/train/score_collector.hpp"

#include <algorithm>

#include "runtime/formats/watched_file.hpp"

namespace lockstep {

ScoreCollector::ScoreCollector(Replica& replica, const Loader& loader, Problem problem, const Flow& output)
    : replica_(replica),
      loader_(loader),
      is_per_step_(output.lengths),
      rows_each_(output.values.rows() / loader.sharding().slots),
      ring_(replica.device(), kBatchesUnderWay),
      scores_{problem, static_cast<size_t>(output.values.cols())} {}

std::unique_ptr<ScoreCollector> ScoreCollector::of(Replica& replica, const Loader& loader, const Flow& output) {
  const Loss& loss = replica.job.loss;
  const Problem problem = loss.takes_classes   ? Problem::softmax
                          : loss.probabilities ? Problem::sigmoid
                                               : Problem::regression;
  std::unique_ptr<ScoreCollector> collector(new ScoreCollector(replica, loader, problem, output));
  const int cols = output.values.cols();
  if (collector->classifies() && cols > kMostOutputs) return nullptr;
  if (element_count(Shape{loader.set().examples(), collector->rows_each_, cols}) > kMostValues) return nullptr;
  return collector;
}

std::vector<float> ScoreCollector::lengths() const {
  const DataSet& set = loader_.set();
  auto all = values_or(is_per_step_ ? set.length : nullptr, 0, set.examples(), static_cast<float>(rows_each_));
  if (is_per_step_) check_watched_files();
  return all;
}

void ScoreCollector::read_targets() {
  const DataSet& set = loader_.set();
  const std::vector<float> weights = values_or(set.weight, 0, set.examples(), 1);
  const int64_t per_row = set.target->example_elements() / (is_per_step_ ? set.input->format().shape[1] : rows_each_);
  for (int example = 0; const float length : lengths()) {
    const auto rows = static_cast<int64_t>(length);
    std::copy_n(set.target->values(example, 1).begin(), rows * per_row, std::back_inserter(scores_.targets));
    scores_.weights.insert(scores_.weights.end(), rows, weights[example++]);
  }
  check_watched_files();
}

const Scores& ScoreCollector::finish() {
  const World& world = replica_.rank.world;
  const size_t per_rank = mine_.size();
  const std::vector<float> all = world.gather(mine_);
  mine_.clear();
  world.together([&] {
    if (world.is_root()) put_in_order(all, per_rank);
  });
  return scores_;
}

void ScoreCollector::put_in_order(const std::vector<float>& all, size_t per_rank) {
  if (scores_.weights.empty()) read_targets();
  const Sharding& sharding = loader_.sharding();
  scores_.outputs.clear();
  for (int example = 0; const float length : lengths()) {
    const int position = example % sharding.batch;
    const int64_t place =
        int64_t{example++ / sharding.batch} * sharding.micro_batches * sharding.slots + position % sharding.share;
    const float* first = &all[position / sharding.share * per_rank + place * rows_each_ * cols()];
    scores_.outputs.insert(scores_.outputs.end(), first, first + static_cast<size_t>(length) * cols());
  }
}

}  // namespace lockstep

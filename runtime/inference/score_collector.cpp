#include "runtime/inference/score_collector.hpp"

#include <algorithm>

#include "runtime/formats/bytes/watched_file.hpp"

namespace lockstep {

ScoreCollector::ScoreCollector(Replica& replica, const Loader& loader, Problem problem, const Pass& pass)
    : replica_(replica),
      loader_(loader),
      is_per_step_(pass.output().lengths),
      has_pixel_rows_(pass.has_pixel_rows()),
      ignored_class_(pass.ignored_class()),
      rows_each_(pass.output().values.rows() / loader.sharding().slots),
      ring_(replica.device(), kBatchesUnderWay),
      scores_{problem, static_cast<size_t>(pass.output().values.cols())} {}

std::unique_ptr<ScoreCollector> ScoreCollector::of(Replica& replica, const Loader& loader, const Pass& pass) {
  const Loss& loss = replica.job.loss;
  const Problem problem = loss.takes_classes   ? Problem::softmax
                          : loss.probabilities ? Problem::sigmoid
                                               : Problem::regression;
  std::unique_ptr<ScoreCollector> collector(new ScoreCollector(replica, loader, problem, pass));
  const int cols = pass.output().values.cols();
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
    const std::vector<float> values = set.target->values(example, 1);
    for (int64_t row = 0; row < rows; ++row) {
      const bool is_ignored = values[row] == ignored_class_;  // which is only set for one target in a row
      for (int64_t col = 0; col < per_row; ++col)
        scores_.targets.push_back(is_ignored ? 0 : values[has_pixel_rows_ ? col * rows + row : row * per_row + col]);
      scores_.weights.push_back(is_ignored ? 0 : weights[example]);
    }
    ++example;
  }
  check_watched_files();
  to_target_unit(scores_.targets);
}

void ScoreCollector::to_target_unit(std::vector<float>& values) const {
  const std::vector<double>& deviations = replica_.job.schema.target_scaling.deviation;
  for (size_t i = 0; !deviations.empty() && i < values.size(); ++i)
    values[i] = static_cast<float>(values[i] * deviations[i % deviations.size()]);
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
  to_target_unit(scores_.outputs);
}

}  // namespace lockstep

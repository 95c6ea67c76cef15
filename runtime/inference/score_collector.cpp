#include "runtime/inference/score_collector.hpp"

#include <algorithm>

#include "runtime/formats/bytes/watched_file.hpp"

namespace lockstep {

ScoreCollector::ScoreCollector(Replica& replica, const Loader& loader, Problem problem, const HeadPass& pass)
    : replica_(replica),
      loader_(loader),
      set_(pass.set()),
      deviations_(pass.schema().target_scaling.deviation),
      is_per_step_(pass.output().lengths),
      has_pixel_rows_(pass.has_pixel_rows()),
      ignored_class_(pass.ignored_class()),
      rows_each_(pass.output().values.rows() / loader.sharding().slots),
      target_rows_(pass.rows_each()),
      outputs_ring_(replica.device(), kBatchesUnderWay),
      lengths_ring_(replica.device(), kBatchesUnderWay),
      scores_(std::make_shared<Scores>(Scores{.problem = problem,
                                              .cols = static_cast<size_t>(pass.output().values.cols()),
                                              .offsets = pass.schema().target_scaling.mean})) {}

std::unique_ptr<ScoreCollector> ScoreCollector::of(Replica& replica, const Loader& loader, const HeadPass& pass) {
  const Loss& loss = pass.head().loss;
  const Problem problem = loss.takes_classes   ? Problem::softmax
                          : loss.probabilities ? Problem::sigmoid
                                               : Problem::regression;
  std::unique_ptr<ScoreCollector> collector(new ScoreCollector(replica, loader, problem, pass));
  const int cols = pass.output().values.cols();
  if (collector->classifies() && cols > kMostOutputs) return nullptr;
  if (element_count(Shape{loader.set().examples(), collector->rows_each_, cols}) > kMostValues) return nullptr;
  return collector;
}

void ScoreCollector::tap(HeadPass& pass) {
  outputs_ring_.tap(pass.float_output());
  if (is_per_step_) lengths_ring_.tap(pass.float_lengths());
}

void ScoreCollector::copy_out(size_t slot, size_t width_index) {
  outputs_ring_.copy_out(slot, width_index);
  if (is_per_step_) lengths_ring_.copy_out(slot, width_index);
}

void ScoreCollector::take(size_t slot) {
  outputs_ring_.take(slot, outputs_);
  lengths_ring_.take(slot, lengths_);
}

void ScoreCollector::read_targets(const std::vector<float>& lengths) {
  const int64_t per_row = set_.target->example_elements() / target_rows_;
  const bool weighs_rows = set_.weight && set_.weight->example_elements() > 1;
  const std::vector<float> each = values_or(weighs_rows ? nullptr : set_.weight, 0, set_.examples(), 1);
  for (int example = 0; const float length : lengths) {
    const auto rows = static_cast<int64_t>(length);
    const std::vector<float> values = set_.target->values(example, 1);
    const std::vector<float> weights = weighs_rows ? set_.weight->values(example, 1) : std::vector<float>{};
    for (int64_t row = 0; row < rows; ++row) {
      const bool is_ignored = values[row] == ignored_class_;  // which is only set for one target in a row
      for (int64_t col = 0; col < per_row; ++col)
        scores_->targets.push_back(is_ignored ? 0 : values[has_pixel_rows_ ? col * rows + row : row * per_row + col]);
      scores_->weights.push_back(is_ignored ? 0 : weighs_rows ? weights[row] : each[example]);
    }
    ++example;
  }
  check_watched_files();
  to_target_unit(scores_->targets);
}

void ScoreCollector::to_target_unit(std::vector<float>& values) const {
  for (size_t i = 0; !deviations_.empty() && i < values.size(); ++i)
    values[i] = static_cast<float>(values[i] * deviations_[i % deviations_.size()]);
}

std::shared_ptr<const Scores> ScoreCollector::finish() {
  const World& world = replica_.rank.world;
  const std::vector<float> outputs = world.gather(outputs_);
  const std::vector<float> lengths = is_per_step_ ? world.gather(lengths_) : std::vector<float>{};
  outputs_.clear();
  lengths_.clear();
  world.together([&] {
    if (world.is_root()) put_in_order(outputs, lengths);
  });
  return scores_;
}

size_t ScoreCollector::place_of(int example) const {
  const Sharding& sharding = loader_.sharding();
  const size_t per_step = static_cast<size_t>(sharding.micro_batches) * sharding.slots;
  const size_t position = example % sharding.batch, step = example / sharding.batch;
  return (position / sharding.share * sharding.steps_per_epoch() + step) * per_step + position % sharding.share;
}

void ScoreCollector::put_in_order(const std::vector<float>& outputs, const std::vector<float>& lengths) {
  std::vector<float> rows(set_.examples(), static_cast<float>(rows_each_));
  scores_->outputs.clear();
  for (int example = 0; example < set_.examples(); ++example) {
    const size_t place = place_of(example);
    if (is_per_step_) rows[example] = std::clamp(lengths[place], 0.0F, rows[example]);
    const float* first = &outputs[place * rows_each_ * cols()];
    scores_->outputs.insert(scores_->outputs.end(), first, first + static_cast<size_t>(rows[example]) * cols());
  }
  to_target_unit(scores_->outputs);
  if (scores_->weights.empty()) read_targets(rows);
}

}  // namespace lockstep

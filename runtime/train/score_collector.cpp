#include "runtime/train/score_collector.hpp"

#include <algorithm>

#include "layers/ops/elementwise.hpp"

namespace lockstep {

ScoreCollector::ScoreCollector(Replica& replica, const Loader& loader, Problem problem, const Flow& output)
    : replica_(replica),
      loader_(loader),
      is_per_step_(output.lengths),
      rows_each_(output.values.rows() / loader.sharding().slots),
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

void ScoreCollector::tap(Pass& pass) {
  const Value values = cast(pass.output().values, DType::f32);
  batches_.push_back(values.spec());
  output_->bytes = batches_[0].bytes();
  ring_.bytes = kBatchesUnderWay * output_->bytes;
  assign(pass.graph().persistent(values.spec(), output_), values);
}

void ScoreCollector::copy_out(size_t slot, size_t width_index) {
  Device& device = replica_.device();
  in_slot_[slot] = &batches_[width_index];
  device.stream(Lane::compute)
      .copy(ring_.data(device) + slot * output_->bytes, output_->data(device), in_slot_[slot]->bytes());
}

void ScoreCollector::take(size_t slot) {
  const Spec* batch = std::exchange(in_slot_[slot], nullptr);
  if (batch == nullptr) return;
  const auto* row = reinterpret_cast<const float*>(ring_.memory.get() + slot * output_->bytes);
  const int slots = loader_.sharding().slots;
  const int rows = batch->rows() / slots;
  const int pitch = batch->pitch();
  const size_t start = mine_.size();
  mine_.resize(start + slots * rows_each_ * cols());
  for (int example = 0; example < slots; ++example) {
    for (int i = 0; i < rows; ++i, row += pitch)
      std::copy_n(row, cols(), &mine_[start + (example * rows_each_ + i) * cols()]);
  }
}

std::vector<float> ScoreCollector::lengths() const {
  const DataSet& set = loader_.set();
  return values_or(is_per_step_ ? set.length : nullptr, 0, set.examples(), static_cast<float>(rows_each_));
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
}

const Scores& ScoreCollector::finish() {
  const World& world = replica_.rank.world;
  const size_t per_rank = mine_.size();
  const std::vector<float> all = world.gather(mine_);
  mine_.clear();
  if (!world.is_root()) return scores_;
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
  return scores_;
}

}  // namespace lockstep

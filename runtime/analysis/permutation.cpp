#include "runtime/analysis/permutation.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <span>

#include "kernels/math/random.cuh"
#include "runtime/analysis/samples.hpp"
#include "runtime/data/columns/views.hpp"
#include "runtime/inference/evaluator.hpp"
#include "runtime/preparation/preparation.hpp"

namespace lockstep {
namespace {

constexpr int64_t kMostExamplesEach = 10'000;  // for one feature, over all repeats
constexpr int64_t kMostValuesHeld = int64_t{1} << 22U;
constexpr int64_t kLeastExamples = 100, kMostRepeats = 5;

// Things of one input that are shuffled, one at a time. The input is seen as [examples * steps, width].
struct Shuffles {
  std::string input;
  int64_t steps, width;
  std::vector<InputFeature> parts;
};

std::vector<Shuffles> shuffles_of(const Job& job, const DataSet& set) {
  std::vector<Shuffles> all;
  for (const std::string& input : set.input_names()) {
    const ColumnPtr column = set.of_input(input).input;
    std::vector<InputFeature> parts = features_of(job, set, input);
    const int width = !parts.empty()                  ? parts.back().first + parts.back().count
                      : job.model.takes_tokens(input) ? 1
                                                      : column->example_elements();
    if (parts.empty() || (parts.size() > 1 && set.inputs.size() > 1))
      parts.push_back({parts.empty() ? input : input + " (all)", 0, width});
    all.push_back({input, column->example_elements() / width, width, std::move(parts)});
  }
  return all;
}

int64_t count_of(const std::vector<Shuffles>& all) {
  int64_t count = 0;
  for (const Shuffles& shuffles : all) count += std::ssize(shuffles.parts);
  return count;
}

int64_t sample_size(const DataSet& set) {
  int64_t values = 0;
  for (const ColumnPtr& column : set.columns()) values += column->example_elements();
  return std::min<int64_t>({set.examples(), kMostExamplesEach, std::max(kLeastExamples, kMostValuesHeld / values)});
}

ColumnPtr in_memory(const ColumnPtr& column) {
  return array_in_memory(column->format().shape, column->values(0, column->examples()), column->name());
}

// In memory, and in a random order, so that its first batches are a sample too.
DataSet sample_for_ranking(const DataSet& set) {
  const DataSet sorted = sample_of(set, sample_size(set)).transformed(in_memory);
  std::vector<int> order(sorted.examples());
  for (int i = 0; i < sorted.examples(); ++i) order[i] = permuted(i, sorted.examples(), 1, 0);
  DataSet sample = select(sorted, std::move(order));
  // An input may be a target or another input as well, which must not be shuffled with it.
  for (const std::string& input : sample.input_names()) {
    DataSet part = sample.of_input(input);
    part.input = in_memory(part.input);
    sample.set_input(input, part);
  }
  return sample;
}

// The job's loss, and then each named head's. Targets of several units count alike.
std::vector<double> losses_in(const Metrics& metrics) {
  std::vector losses{metrics.scaled_loss.value_or(metrics.loss)};
  for (const Metrics& head : metrics.heads) losses.push_back(head.scaled_loss.value_or(head.loss));
  return losses;
}

// Overwrites the first examples of a resident input on the device, and puts them back.
class Shuffler {
 public:
  Shuffler(Device& device, Loader& loader, const Shuffles& shuffles, int examples)
      : device_(device), width_(shuffles.width) {
    const DataSet part = loader.set().of_input(shuffles.input);
    on_device_ = loader.source_of(part.input);
    shuffled_ = original_ = part.input->values(0, examples);
    rows_ = valid_rows(part, examples, shuffles.steps);
  }

  void shuffle(const InputFeature& part, unsigned repeat) {
    constexpr unsigned kSeed = 2;  // not that of the sample's order
    const auto count = static_cast<int>(rows_.size());
    shuffled_ = original_;
    for (int i = 0; i < count; ++i) {
      const int64_t from = rows_[permuted(i, count, kSeed, repeat)];
      std::copy_n(&original_[from * width_ + part.first], part.count, &shuffled_[rows_[i] * width_ + part.first]);
    }
    upload(shuffled_);
  }

  void restore() { upload(original_); }

 private:
  void upload(std::span<const float> values) {
    device_.copy_now(on_device_->data(device_), values.data(), values.size_bytes());
  }

  Device& device_;
  int64_t width_;
  std::shared_ptr<Region> on_device_;
  std::vector<float> original_, shuffled_;
  std::vector<int64_t> rows_;
};

// `examples_each` is what one feature may take.
FeatureRanking ranked(Replica& replica, const DataSet& set, int64_t examples_each, bool new_replica) {
  const int64_t size = sample_size(set), batch = std::min<int64_t>(size, replica.job.settings.batch);
  const auto batches = static_cast<int>(examples_each >= size ? ceil_div(size, batch) : examples_each / batch);
  const int64_t examples = std::min(size, batches * batch);
  if (examples < std::min(size, kLeastExamples)) return {};
  const auto repeats = static_cast<int>(std::min(std::min(examples_each, kMostExamplesEach) / examples, kMostRepeats));

  DataSet sample;
  replica.rank.world.together([&] { sample = sample_for_ranking(set); });
  const std::unique_ptr<Evaluator> evaluator = Evaluator::started(replica, sample, new_replica, true);
  const std::vector<double> plain = losses_in(evaluator->losses(batches));
  if (!std::isfinite(plain[0])) return {};
  FeatureRanking ranking{.loss = plain[0], .examples = static_cast<int>(examples), .repeats = repeats};
  for (const Shuffles& shuffles : shuffles_of(replica.job, sample)) {
    Shuffler shuffler(replica.device(), evaluator->loader(), shuffles, ranking.examples);
    for (const InputFeature& part : shuffles.parts) {
      std::vector<double> rises(plain.size());
      for (int repeat = 0; repeat < repeats; ++repeat) {
        shuffler.shuffle(part, repeat);
        const std::vector<double> losses = losses_in(evaluator->losses(batches));
        for (size_t i = 0; i < rises.size(); ++i) rises[i] += (losses[i] - plain[i]) / repeats;
      }
      ranking.features.push_back({part.name, rises[0], {rises.begin() + 1, rises.end()}});
    }
    shuffler.restore();
  }
  std::ranges::stable_sort(ranking.features, std::greater{},
                           [](const FeatureRank& one) { return std::isnan(one.rise) ? HUGE_VAL : one.rise; });
  return ranking;
}

// A rough and generous count of the products in one example's forward pass.
double cost_of_example(const Replica& replica, const DataSet& set) {
  constexpr double kOverhead = 1000;
  double parameters = 0, positions = 1, values = 0;
  for (const Parameter& parameter : replica.parameters.all())
    parameters += static_cast<double>(element_count(parameter.shape));
  for (const std::string& input : set.input_names()) {
    const Shape shape = set.of_input(input).input->example_shape();
    const bool has_steps = shape.size() == 2 || replica.job.model.takes_tokens(input);
    positions = std::max(positions, static_cast<double>(shape.size() == 3 ? shape[1] * shape[2]
                                                        : has_steps       ? shape[0]
                                                                          : 1));
    values += static_cast<double>(element_count(shape));
  }
  return parameters * positions + 10 * values + kOverhead;
}

}  // namespace

bool has_features_to_rank(const Job& job, const DataSet& set) {
  return !job.model.is_stateful && count_of(shuffles_of(job, set)) > 1;
}

void foresee_ranking(Replica& replica, const DataSet& set) {
  const auto is_ragged = [&](const std::string& input) { return set.of_input(input).length != nullptr; };
  const auto holds_bytes = [](const ColumnPtr& column) { return column->format().type != DType::f32; };
  if (sample_size(set) < std::min(set.examples(), replica.job.settings.batch) ||
      std::ranges::any_of(set.input_names(), is_ragged) || std::ranges::any_of(set.columns(), holds_bytes))
    const Evaluator planned(replica, sample_for_ranking(set), true);
}

FeatureRanking rank_features(Replica& replica, const DataSet& set, int64_t examples_trained) {
  // A forward pass costs a third of a step, so this is about 4% of the run. The rest is too little to notice.
  constexpr int64_t kShareOfExamples = 8;
  constexpr double kUnnoticedProducts = 3e8;
  const int64_t examples = std::max(examples_trained / kShareOfExamples,
                                    static_cast<int64_t>(kUnnoticedProducts / cost_of_example(replica, set)));
  return ranked(replica, set, examples / (count_of(shuffles_of(replica.job, set)) + 1), false);
}

FeatureRanking rank_features(const Rank& rank, const Job& job, const DataSet& set) {
  Replica replica(rank, job);
  return ranked(replica, standardized(job.schema, set), kMostExamplesEach, true);
}

}  // namespace lockstep

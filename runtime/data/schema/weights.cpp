#include "runtime/data/schema/weights.hpp"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>

#include "kernels/core/error.hpp"
#include "runtime/data/columns/views.hpp"
#include "runtime/data/schema/validation.hpp"

namespace lockstep {
namespace {

// Leaves out those of padded steps. Stops once `visit` returns false, and returns whether it never did.
template <class Visit>
bool for_each_weight(const DataSet& set, Visit visit) {
  const Column& weights = *set.weight;
  const int64_t each = weights.example_elements(), chunk = ceil_div<int64_t>(1 << 14, each);
  const auto all = static_cast<float>(each);
  std::vector<double> values;
  for (int64_t first = 0; first < weights.examples(); first += chunk) {
    const int64_t count = std::min(chunk, weights.examples() - first);
    values.resize(count * each);
    weights.read_exact(first, count, values.data());
    const std::vector<float> lengths = values_or(each > 1 ? set.length : nullptr, first, count, all);
    for (int64_t i = 0; i < count; ++i) {
      const size_t valid = lengths[i] > 0 ? static_cast<size_t>(std::min(lengths[i], all)) : 0;
      if (!std::ranges::all_of(std::span(&values[i * each], valid), visit)) return false;
    }
  }
  return true;
}

void check_is_per_example(const ColumnPtr& weights, const char* key) {
  if (weights && weights->example_elements() > 1)
    refuse("{} needs one weight per example, but {} has shape {}", key, weights->name(),
           to_text(weights->format().shape));
}

class Divided : public ExactColumn {
 public:
  Divided(ColumnPtr raw, double unit)
      : ExactColumn({raw->name(), raw->format().shape}), raw_(std::move(raw)), unit_(unit) {}

  void read_exact(int64_t first, int64_t count, double* out) const override {
    raw_->read_exact(first, count, out);
    divide(out, count);
  }

  void pick_exact(std::span<const int> examples, double* out) const override {
    raw_->pick_exact(examples, out);
    divide(out, std::ssize(examples));
  }

 private:
  void divide(double* values, int64_t count) const {
    for (double& value : std::span(values, count * example_elements())) value /= unit_;
  }

  ColumnPtr raw_;
  double unit_;
};

}  // namespace

double mean_absolute_weight(const DataSet& set) {
  if (!set.weight) return 1;
  double sum = 0, count = 0;
  for_each_weight(set, [&](double weight) {
    sum += std::abs(weight);
    ++count;
    return true;
  });
  return std::isnormal(sum) ? sum / count : 1;
}

void check_weighs_something(const DataSet& set) {
  for (const std::string& head : set.target_names()) {
    const DataSet part = set.of_head(head);
    bool has_negative = false;
    const auto is_void = [&](double weight) {
      has_negative = has_negative || weight < 0;
      return weight <= 0;
    };
    if (part.weight && for_each_weight(part, is_void)) {
      refuse("all weights in {} are {}, so the loss would mean nothing; mend them, or name the right column",
             part.weight->name(), has_negative ? "negative or zero" : "zero");
    }
  }
}

ColumnPtr divided(ColumnPtr weights, double unit) {
  return weights && unit != 1 ? std::make_shared<Divided>(std::move(weights), unit) : weights;
}

int drop_negative_weights(DataSet& set) {
  std::vector<int> kept(set.examples());
  std::iota(kept.begin(), kept.end(), 0);
  for (const std::string& head : set.target_names()) {
    const ColumnPtr column = set.of_head(head).weight;
    check_is_per_example(column, "data.negative_weights: drop");
    const std::vector<float> weights = values_or(column, 0, set.examples(), 1);
    std::erase_if(kept, [&](int row) { return weights[row] < 0; });
    if (kept.empty())
      refuse("all weights in {} are negative, so dropping them leaves nothing to train on", column->name());
  }
  const int dropped = set.examples() - static_cast<int>(kept.size());
  if (dropped > 0) set = select(set, std::move(kept));
  return dropped;
}

DataSet balanced(DataSet set, int ignored, bool is_training) {
  if (!set.target || set.target->example_elements() != 1)
    refuse("data.balance needs one class per example as the target");
  check_is_per_example(set.weight, "data.balance");
  ValueRule rule = ValueRule::index_below(kLargestWholeNumber, "a class for data.balance");
  rule.exempt = static_cast<float>(ignored);
  check_values(*set.target, rule, nullptr, 0, 1);
  if (set.weight) check_values(*set.weight, {}, nullptr, 0, 1);
  const std::vector<float> classes = set.target->values(0, set.examples());
  std::vector<float> weights = values_or(set.weight, 0, set.examples(), 1);
  std::map<float, double> sums;
  for (size_t i = 0; i < weights.size(); ++i) sums[classes[i]] += weights[i];
  sums.erase(rule.exempt);
  std::erase_if(sums, [&](const auto& entry) {
    if (is_training && !(entry.second > 0)) {
      refuse("data.balance: the weights of class {} sum to {}; set data.negative_weights to drop, or mend them",
             entry.first, entry.second);
    }
    return !(entry.second > 0);
  });
  double each = 0;
  for (const auto& entry : sums) each += entry.second / static_cast<double>(sums.size());
  for (size_t i = 0; i < weights.size(); ++i) {
    const auto sum = sums.find(classes[i]);
    if (classes[i] != rule.exempt)
      weights[i] = sum == sums.end() ? 0 : static_cast<float>(weights[i] * each / sum->second);
  }
  set.weight = array_in_memory({set.examples()}, std::move(weights), "the balanced weights");
  return set;
}

}  // namespace lockstep

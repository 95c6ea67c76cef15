#include "runtime/train/preparation.hpp"

#include <array>
#include <cmath>
#include <map>

#include "kernels/core/error.hpp"
#include "kernels/math/random.cuh"
#include "runtime/data/validation.hpp"
#include "runtime/data/views.hpp"

namespace lockstep {
namespace {

void hold_out(Job& job, const Preparation& preparation) {
  constexpr unsigned kNoEpoch = ~0U;  // a permutation that no epoch's shuffle repeats
  if (job.model.is_stateful)
    refuse(
        "a stateful model reads its examples in order, so none can be held out at random; give that set its own file");
  const DataSet all = job.train;
  const int count = all.examples();
  const int64_t test = std::llround(preparation.test_share * count);
  const int64_t valid = std::llround(preparation.valid_share * count);
  if ((test == 0 && preparation.test_share > 0) || (valid == 0 && preparation.valid_share > 0) || test + valid >= count)
    refuse("holding out {} and {} of the {} examples of {} leaves a set empty; change data.valid or data.test", valid,
           test, count, all.input->name());
  std::array<std::vector<int>, 3> rows;
  for (int row = 0; row < count; ++row) {
    const int place = permuted(row, count, job.settings.seed, kNoEpoch);
    rows[place < test ? 0 : place < test + valid ? 1 : 2].push_back(row);
  }
  if (test > 0) job.test = select(all, std::move(rows[0]));
  if (valid > 0) job.valid = select(all, std::move(rows[1]));
  job.train = select(all, std::move(rows[2]));
}

// Returns how many were dropped.
int drop_negative_weights(DataSet& set) {
  const std::vector<float> weights = values_or(set.weight, 0, set.examples(), 1);
  std::vector<int> kept;
  for (int row = 0; row < set.examples(); ++row) {
    if (!(weights[row] < 0)) kept.push_back(row);
  }
  if (kept.empty())
    refuse("all weights in {} are negative, so dropping them leaves nothing to train on", set.weight->name());
  const int dropped = set.examples() - static_cast<int>(kept.size());
  if (dropped > 0) set = select(set, std::move(kept));
  return dropped;
}

// The sum of all weights stays as it is.
void balance(DataSet& set) {
  if (!set.target || set.target->example_elements() != 1)
    refuse("data.balance needs one class per example as the target");
  check_values(*set.target, ValueRule::index_below(kLargestWholeNumber, "a class for data.balance"), nullptr, 0, 1);
  if (set.weight) check_values(*set.weight, {}, nullptr, 0, 1);
  const std::vector<float> classes = set.target->values(0, set.examples());
  std::vector<float> weights = values_or(set.weight, 0, set.examples(), 1);
  std::map<float, double> sums;
  for (size_t i = 0; i < weights.size(); ++i) sums[classes[i]] += weights[i];
  double each = 0;
  for (const auto& [label, sum] : sums) {
    if (!(sum > 0))
      refuse("data.balance: the weights of class {} sum to {}; set data.negative_weights to drop, or mend them", label,
             sum);
    each += sum / static_cast<double>(sums.size());
  }
  for (size_t i = 0; i < weights.size(); ++i) weights[i] = static_cast<float>(weights[i] * each / sums[classes[i]]);
  set.weight = array_in_memory({set.examples()}, std::move(weights), "the balanced weights");
}

}  // namespace

Names prepare_data(Job& job, const Preparation& preparation) {
  Names notes;
  check_structure(job.train);
  if (preparation.valid_share > 0 || preparation.test_share > 0) hold_out(job, preparation);
  if (const int dropped = preparation.drop_negative_weights ? drop_negative_weights(job.train) : 0; dropped > 0)
    notes.push_back(fmt::format("dropped {} training example(s) of negative weight", dropped));
  if (preparation.standardize) {
    if (job.model.takes_tokens())
      refuse("the model takes tokens, which cannot be standardised; set data.standardize to false");
    if (!job.schema.scaling) job.schema.scaling = Standardization::of(job.train);
    for (DataSet* set : {&job.train, &job.valid, &job.test}) *set = job.schema.scaling.apply(*set);
  }
  if (preparation.balance) balance(job.train);
  return notes;
}

}  // namespace lockstep

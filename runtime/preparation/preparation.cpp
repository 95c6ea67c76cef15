#include "runtime/preparation/preparation.hpp"

#include <array>
#include <cmath>

#include "kernels/core/error.hpp"
#include "kernels/math/random.cuh"
#include "runtime/data/columns/views.hpp"
#include "runtime/data/labels/categories.hpp"
#include "runtime/data/schema/gaps.hpp"
#include "runtime/data/schema/validation.hpp"
#include "runtime/data/schema/weights.hpp"
#include "runtime/preparation/pixel_targets.hpp"

namespace lockstep {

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
  const unsigned seed = job.schema.split_seed.value_or(job.settings.seed);
  std::array<std::vector<int>, 3> rows;
  for (int row = 0; row < count; ++row) {
    const int place = permuted(row, count, seed, kNoEpoch);
    rows[place < test ? 0 : place < test + valid ? 1 : 2].push_back(row);
  }
  if (test > 0) job.test = select(all, std::move(rows[0]));
  if (valid > 0) job.valid = select(all, std::move(rows[1]));
  job.train = select(all, std::move(rows[2]));
}

DataSet standardized(const Schema& schema, const DataSet& set) {
  const DataSet filled = with_gaps_filled(set, schema);
  return schema.scaling.apply(schema.has_pixel_targets ? with_scaled_pixel_targets(schema, filled)
                                                       : schema.target_scaling.apply_to_targets(filled));
}

Names prepare_data(Job& job, const Preparation& preparation) {
  Names notes;
  Schema& schema = job.schema;
  check_structure(job.train);
  if (preparation.valid_share > 0 || preparation.test_share > 0) hold_out(job, preparation);
  if (const int dropped = preparation.drop_negative_weights ? drop_negative_weights(job.train) : 0; dropped > 0)
    notes.push_back(fmt::format("dropped {} training example(s) of negative weight", dropped));
  if (preparation.standardize && job.model.takes_tokens())
    refuse("the model takes tokens, which cannot be standardised; set data.standardize to false");
  settle_targets(job, preparation);
  if (preparation.standardize && !schema.scaling && !schema.is_inherited)
    schema.scaling = with_categories_unscaled(Standardization::of(job.train), schema);
  if (job.missing.action == Missing::Action::mean) {
    if (job.model.takes_tokens()) refuse("the model takes tokens, which have no mean; set data.missing otherwise");
    if (means_of(schema).empty()) schema.means = Standardization::of(job.train).mean;
  }
  for (DataSet* set : {&job.train, &job.valid, &job.test}) {
    *set = standardized(schema, *set);
  }
  if (preparation.balance) job.train = balanced(job.train, job.loss.ignore, true);
  if (preparation.balance && job.valid && schema.format > 1) job.valid = balanced(job.valid, job.loss.ignore, false);
  schema.mean_weight =
      job.train.weight && job.loss.normalize == Normalize::mean_weight ? mean_absolute_weight(job.train) : 0;
  return notes;
}

}  // namespace lockstep

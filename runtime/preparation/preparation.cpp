#include "runtime/preparation/preparation.hpp"

#include <array>
#include <cmath>

#include "kernels/core/error.hpp"
#include "kernels/math/random.cuh"
#include "runtime/data/columns/views.hpp"
#include "runtime/data/columns/window_view.hpp"
#include "runtime/data/labels/categories.hpp"
#include "runtime/data/schema/gaps.hpp"
#include "runtime/data/schema/validation.hpp"
#include "runtime/data/schema/weights.hpp"
#include "runtime/preparation/pixel_targets.hpp"
#include "runtime/replica/example_trace.hpp"

namespace lockstep {
namespace {

// Beside other inputs, tokens are left as they are.
void fit_inputs(Job& job, const Preparation& preparation) {
  Names names = job.train.input_names();
  std::erase_if(names, [&](const auto& name) { return job.model.takes_tokens(name); });
  const bool fills = job.missing.action == Missing::Action::mean;
  if (names.empty() && preparation.standardize)
    refuse("the model takes tokens, which cannot be standardised; set data.standardize to false");
  if (names.empty() && fills) refuse("the model takes tokens, which have no mean; set data.missing otherwise");
  for (const std::string& name : names) {
    Schema& schema = job.schema.of_input(name);
    const DataSet set = job.train.of_input(name);
    if (preparation.standardize && !schema.scaling && !schema.is_inherited)
      schema.scaling = with_categories_unscaled(Standardization::of(set), schema);
    if (fills && means_of(schema).empty()) schema.means = Standardization::of(set).mean;
  }
}

// Beside other heads, only those that have a class for each example are balanced.
DataSet balanced_heads(const Job& job, DataSet set, bool is_training) {
  std::vector<Head> heads = job.all_heads();
  std::erase_if(heads, [&](const Head& head) {
    const ColumnPtr target = set.of_head(head.name).target;
    return !head.loss.probabilities || !target || target->example_elements() != 1;
  });
  for (const Head& head : heads.empty() ? job.all_heads() : heads)
    set.set_head(head.name, balanced(set.of_head(head.name), head.loss.ignore, is_training));
  return set;
}

void fit_weights(Job& job) {
  for (const Head& head : job.all_heads()) {
    DataSet set = job.train.of_head(head.name);
    const bool is_needed = set.weight && head.loss.normalize == Normalize::mean_weight;
    if (is_needed && set.weight->example_elements() > 1 && job.train.inputs.size() > 1)
      set = ExampleTrace(job, job.train).part_for(head.name, job.train);
    job.schema.of_head(head.name).mean_weight = is_needed ? mean_absolute_weight(set) : 0;
  }
}

// The examples of the test, validation and training set.
std::array<std::vector<int>, 3> split_at_random(const DataSet& all, const Preparation& preparation, unsigned seed) {
  constexpr unsigned kNoEpoch = ~0U;  // a permutation that no epoch's shuffle repeats
  const int count = all.examples();
  const int64_t test = std::llround(preparation.test_share * count);
  const int64_t valid = std::llround(preparation.valid_share * count);
  if ((test == 0 && preparation.test_share > 0) || (valid == 0 && preparation.valid_share > 0) || test + valid >= count)
    refuse("holding out {} and {} of the {} examples of {} leaves a set empty; change data.valid or data.test", valid,
           test, count, all.name());
  std::array<std::vector<int>, 3> rows;
  for (int row = 0; row < count; ++row) {
    const int place = permuted(row, count, seed, kNoEpoch);
    rows[place < test ? 0 : place < test + valid ? 1 : 2].push_back(row);
  }
  return rows;
}

}  // namespace

void hold_out(Job& job, const Preparation& preparation) {
  if (job.model.is_stateful)
    refuse(
        "a stateful model reads its examples in order, so none can be held out at random; give that set its own file");
  const DataSet all = job.train;
  auto rows = split_by_time(all.first_input(), preparation.test_share, preparation.valid_share);
  if (!rows) rows = split_at_random(all, preparation, job.schema.split_seed.value_or(job.settings.seed));
  auto& [test, valid, train] = *rows;
  if ((test.empty() && preparation.test_share > 0) || (valid.empty() && preparation.valid_share > 0) || train.empty())
    refuse(
        "split by time, {} leaves a set with too few rows for a window and its target; change data.valid, data.test or "
        "data.window",
        all.name());
  if (!test.empty()) job.test = select(all, std::move(test));
  if (!valid.empty()) job.valid = select(all, std::move(valid));
  job.train = select(all, std::move(train));
}

DataSet standardized(const Schema& schema, DataSet set) {
  if (!set) return set;
  for (const std::string& head : set.target_names()) {
    const DataSet part = set.of_head(head);
    if (!part.target) continue;
    const Schema& known = schema.of_head(head);
    set.set_head(head, known.has_pixel_targets ? with_scaled_pixel_targets(known, part)
                                               : known.target_scaling.apply_to_targets(part));
  }
  for (const std::string& input : set.input_names()) {
    const Schema& known = schema.of_input(input);
    set.set_input(input, known.scaling.apply(with_gaps_filled(set.of_input(input), known)));
  }
  return set;
}

DataSet balanced_for_scoring(const Job& job, const DataSet& set) { return balanced_heads(job, set, false); }

Names prepare_data(Job& job, const Preparation& preparation) {
  Names notes;
  Schema& schema = job.schema;
  check_structure(job.train);
  schema.name_parts(job.train.input_names(), job.train.target_names());
  if (preparation.valid_share > 0 || preparation.test_share > 0) hold_out(job, preparation);
  if (const int dropped = preparation.drop_negative_weights ? drop_negative_weights(job.train) : 0; dropped > 0)
    notes.push_back(fmt::format("dropped {} training example(s) of negative weight", dropped));
  fit_inputs(job, preparation);
  for (const Head& head : job.all_heads()) settle_targets({job, head}, preparation);
  for (DataSet* set : {&job.train, &job.valid, &job.test}) *set = standardized(schema, *set);
  if (preparation.balance) job.train = balanced_heads(job, job.train, true);
  if (preparation.balance && job.valid && schema.format > 1) job.valid = balanced_for_scoring(job, job.valid);
  fit_weights(job);
  return notes;
}

}  // namespace lockstep

// A run's scores are out of fold only while each example keeps its fold, so these hashes must never change.
#include "runtime/folds/folds.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <memory>
#include <utility>

#include "comm/threads/crew.hpp"
#include "kernels/core/error.hpp"
#include "kernels/system/work.hpp"
#include "runtime/data/columns/views.hpp"
#include "runtime/data/labels/keys.hpp"
#include "runtime/data/loading/prefetcher.hpp"

namespace lockstep {
namespace {

// A step of SplitMix64.
uint64_t mixed(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) + 0x9E3779B97F4A7C15;
  hash = (hash ^ (hash >> 30U)) * 0xBF58476D1CE4E5B9;
  hash = (hash ^ (hash >> 27U)) * 0x94D049BB133111EB;
  return hash ^ (hash >> 31U);
}

// The same for -0 and 0, and for all NaNs.
uint64_t bits_of(float value) { return std::isnan(value) ? ~0U : value == 0 ? 0 : std::bit_cast<uint32_t>(value); }

// A pixel is the same whether it came as a level or as a fraction, though those two can differ in the last bit.
float as_level(float pixel) {
  constexpr double kWhite = 65'535, kRounding = 0.05;
  const double level = std::round(pixel * kWhite);
  const bool is_level = level > 0 && level <= kWhite && std::abs(pixel * kWhite - level) < kRounding;
  return is_level ? static_cast<float>(level / kWhite) : pixel;
}

// A fraction counts as float32, so that it has one fold in files of either precision.
int64_t whole_key(double key) {
  constexpr double kLongestExact = 0x1p53;
  const bool is_whole = std::abs(key) <= kLongestExact && key == std::floor(key);
  return static_cast<int64_t>(is_whole ? key : static_cast<double>(mixed(0, bits_of(static_cast<float>(key))) >> 12U));
}

std::vector<int64_t> whole_keys(const DataSet& set) {
  std::vector<double> keys(set.examples());
  set.fold->read_exact(0, set.examples(), keys.data());
  std::vector<int64_t> whole(keys.size());
  std::ranges::transform(keys, whole.begin(), whole_key);
  return whole;
}

// Padding does not count, since another file may have more of it.
void add_input(const DataSet& part, std::vector<uint64_t>& hashes) {
  const Column& input = *part.input;
  const int64_t piece = examples_per_piece(input), size = input.example_elements();
  const int64_t steps = part.length && !input.example_shape().empty() ? input.example_shape()[0] : 1;
  const bool is_image = input.format().shape.size() == 4;
  Crew::start(static_cast<int>(ceil_div<int64_t>(input.examples(), piece)), [&](int index) {
    const int64_t first = index * piece, count = std::min(piece, input.examples() - first);
    const std::vector<float> values = input.values(first, count), lengths = values_or(part.length, first, count, 1);
    for (int64_t i = 0; i < count; ++i) {
      const auto valid = lengths[i] > 0 ? static_cast<int64_t>(std::min<double>(lengths[i], steps)) : 0;
      for (const float value : std::span(values).subspan(i * size, valid * (size / steps)))
        hashes[first + i] = mixed(hashes[first + i], bits_of(is_image ? as_level(value) : value));
    }
    note_work();
  }).wait();
}

DataSet without_fold(const DataSet& set, std::vector<std::vector<int>> folds, int left_out) {
  folds[left_out].clear();
  std::vector<int> rest;
  for (const std::vector<int>& examples : folds) rest.insert(rest.end(), examples.begin(), examples.end());
  if (rest.empty()) refuse("all examples of {} are in fold {}, which leaves its model none", set.name(), left_out);
  std::ranges::sort(rest);
  return select(set, std::move(rest));
}

// Takes whole groups, in an order that the seed draws, until the share is reached.
void hold_out_groups(Job& job, double share, int fold) {
  const DataSet all = job.train;
  const uint64_t seed = mixed(0, job.schema.split_seed.value_or(job.settings.seed));
  std::vector<uint64_t> places;
  for (const int64_t key : whole_keys(all)) places.push_back(mixed(seed, key));
  std::vector<uint64_t> sorted = places;
  std::ranges::sort(sorted);
  if (sorted.front() == sorted.back()) {
    refuse(
        "the model of fold {} trains on a single group of examples, so none can be held out for validation; give "
        "data.valid a file of its own, or let data.folds.by name a column with more values",
        fold);
  }
  const auto wanted = std::max<int64_t>(1, std::llround(share * all.examples()));
  const uint64_t last = std::min(sorted[wanted - 1], sorted.back() - 1);
  std::vector<int> valid, train;
  for (int example = 0; example < all.examples(); ++example)
    (places[example] <= last ? valid : train).push_back(example);
  job.valid = select(all, std::move(valid));
  job.train = select(all, std::move(train));
}

}  // namespace

DataSet Folds::with_keys(DataSet set) const {
  if (!set || set.fold) return set;
  if (!by.empty()) refuse("data.folds.by names {}, but {} has no columns or arrays by name", shown(by), set.name());
  std::vector<uint64_t> hashes(set.examples());
  Names inputs = set.input_names();
  std::ranges::sort(inputs);
  for (const std::string& input : inputs) add_input(set.of_input(input), hashes);
  const auto keys = std::make_shared<std::vector<double>>(hashes.size());
  std::ranges::transform(hashes, keys->begin(), [](uint64_t hash) { return static_cast<double>(hash >> 12U); });
  set.fold = column_of_keys(set.name(), set.examples(), {keys, keys->data()});
  return set;
}

std::vector<std::vector<int>> Folds::examples_of(const DataSet& set) const {
  std::vector<std::vector<int>> folds(count);
  for (int example = 0; const int64_t key : whole_keys(set)) folds[(key % count + count) % count].push_back(example++);
  return folds;
}

void Folds::hold_out(Job& job, double valid_share) const {
  const int fold = only.value_or(0);
  const DataSet all = with_keys(job.train);
  const std::vector<std::vector<int>> folds = examples_of(all);
  if (const auto empty = std::ranges::find_if(folds, &std::vector<int>::empty); empty != folds.end()) {
    refuse("no example of {} is in fold {} of {}{}; change data.folds", all.name(), empty - folds.begin(), count,
           by.empty() ? "" : fmt::format(", by its {} modulo {}", shown(by), count));
  }
  job.test = select(all, folds[fold]);
  job.train = without_fold(all, folds, fold);
  if (const DataSet valid = with_keys(job.valid)) job.valid = without_fold(valid, examples_of(valid), fold);
  if (valid_share > 0) hold_out_groups(job, valid_share, fold);
}

}  // namespace lockstep

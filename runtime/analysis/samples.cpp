#include "runtime/analysis/samples.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "kernels/math/random.cuh"
#include "runtime/data/columns/views.hpp"
#include "runtime/data/labels/categories.hpp"

namespace lockstep {
namespace {

constexpr size_t kMostFeaturesShown = 30;  // of each input

bool is_name_shared(const Schema& schema, const std::string& feature) {
  const auto has_it = [&](const Schema& input) { return std::ranges::count(input.features, feature) > 0; };
  return std::ranges::count_if(schema.inputs, has_it) > 1;
}

double value_of(const InputFeature& feature, std::span<const double> row) {
  if (feature.categories.empty()) return row[feature.first];
  const auto flags = row.subspan(feature.first, feature.count);
  const auto set = std::ranges::max_element(flags);
  return *set > 0.5 ? static_cast<double>(set - flags.begin()) : NAN;
}

// `rows` ascend.
std::vector<FeatureValues> values_of(const std::vector<InputFeature>& features, const Column& input,
                                     const std::vector<int64_t>& rows, int64_t width) {
  std::vector<FeatureValues> all;
  all.reserve(features.size());
  for (const InputFeature& feature : features) all.push_back({feature.name, feature.categories});
  const int64_t elements = input.example_elements(), at_once = ceil_div<int64_t>(1 << 16, elements);
  std::vector<double> chunk(at_once * elements);
  int64_t first = -at_once;  // example in the chunk
  for (const int64_t row : rows) {
    if (const int64_t example = row * width / elements; example >= first + at_once) {
      first = example;
      input.read_exact(first, std::min(at_once, input.examples() - first), chunk.data());
    }
    const auto numbers = std::span(chunk).subspan(row * width - first * elements);
    for (size_t i = 0; i < features.size(); ++i) all[i].values.push_back(value_of(features[i], numbers));
  }
  return all;
}

// From the first head that has one class for each row or each example. Without one, only the weights.
void add_classes(InputSample& sample, const std::vector<HeadScores>& heads, const DataSet& part,
                 const std::vector<int64_t>& rows, int64_t steps) {
  for (const size_t count : {static_cast<size_t>(part.examples()), rows.size()}) {
    const auto head = std::ranges::find_if(heads, [&](const HeadScores& one) {
      return one.train.rows() == count && (one.train.problem == Problem::softmax ||
                                           (one.train.problem == Problem::sigmoid && one.train.is_binary()));
    });
    if (head == heads.end()) continue;
    sample.head = head - heads.begin();
    for (size_t i = 0; i < rows.size(); ++i) {
      const size_t row = std::cmp_equal(count, part.examples()) ? rows[i] / steps : i;
      sample.labels.push_back(head->train.label(row));
      sample.weights.push_back(head->train.weights[row]);
    }
    return;
  }
  const bool weighs_examples = part.weight && part.weight->example_elements() == 1;
  const std::vector<float> weights = values_or(weighs_examples ? part.weight : nullptr, 0, part.examples(), 1);
  for (const int64_t row : rows) sample.weights.push_back(weights[row / steps]);
}

}  // namespace

DataSet sample_of(const DataSet& set, int64_t count) {
  std::vector<int> rows(std::min<int64_t>(count, set.examples()));
  for (int i = 0; i < std::ssize(rows); ++i) rows[i] = permuted(i, set.examples(), 0, 0);
  std::ranges::sort(rows);
  return select(set, std::move(rows));
}

std::vector<InputFeature> features_of(const Job& job, const DataSet& set, const std::string& input) {
  const Shape shape = set.of_input(input).input->example_shape();
  if (shape.size() > 2 || job.model.takes_tokens(input)) return {};
  const Schema& schema = job.schema.of_input(input);
  const auto width = static_cast<int>(shape.empty() ? 1 : shape.back());
  const std::vector<ExpandedFeature> numbers = expanded_features(schema);
  const bool has_names = std::ssize(numbers) == width;
  const std::string array = !input.empty() ? input : schema.features.size() == 1 ? schema.features[0] : "input";
  std::vector<InputFeature> features;
  for (int i = 0; i < width; i += features.back().count) {
    if (!has_names) {
      features.push_back({width > 1 ? fmt::format("{}[{}]", array, i) : array, i});
      continue;
    }
    const std::string& name = schema.features[numbers[i].place];
    const auto category = std::ranges::find(schema.categories, name, &Category::feature);
    const Names values = category != schema.categories.end() ? category->values : Names{};
    features.push_back({is_name_shared(job.schema, name) ? fmt::format("{}/{}", input, name) : name, i,
                        std::max(1, static_cast<int>(values.size())), values});
  }
  return features;
}

std::vector<int64_t> valid_rows(const DataSet& part, int examples, int64_t steps) {
  const auto most = static_cast<float>(steps);
  std::vector<int64_t> rows;
  for (int64_t first = 0; const float length : values_or(part.length, 0, examples, most)) {
    for (int64_t step = 0; step < static_cast<int64_t>(std::min(length, most)); ++step) rows.push_back(first + step);
    first += steps;
  }
  return rows;
}

std::vector<InputSample> input_samples(const Job& job, int64_t count, const std::vector<HeadScores>& heads,
                                       const FeatureRanking& ranking) {
  const DataSet raw = sample_of(
      job.train.transformed([](const ColumnPtr& column) { return Standardization::undo(column).first; }), count);
  std::vector<InputSample> samples;
  for (const std::string& input : raw.input_names()) {
    std::vector<InputFeature> features = features_of(job, raw, input);
    if (features.empty()) continue;
    const int width = features.back().first + features.back().count;
    std::ranges::stable_sort(features, {}, [&](const InputFeature& feature) {
      return std::ranges::find(ranking.features, feature.name, &FeatureRank::name);
    });
    features.resize(std::min(features.size(), kMostFeaturesShown));

    const DataSet part = raw.of_input(input);
    const int64_t steps = part.input->example_elements() / width;
    const std::vector<int64_t> rows = valid_rows(part, part.examples(), steps);
    InputSample& sample = samples.emplace_back();
    add_classes(sample, heads, part, rows, steps);
    sample.features = values_of(features, *part.input, rows, width);
  }
  return samples;
}

}  // namespace lockstep

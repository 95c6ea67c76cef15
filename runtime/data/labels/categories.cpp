#include "runtime/data/labels/categories.hpp"

#include <algorithm>
#include <cmath>
#include <iterator>
#include <set>

#include "kernels/core/error.hpp"
#include "runtime/data/columns/array_file.hpp"
#include "runtime/data/columns/views.hpp"
#include "runtime/data/labels/labels.hpp"
#include "runtime/data/labels/spellings.hpp"
#include "runtime/formats/archives/archive.hpp"
#include "runtime/formats/words/names.hpp"
#include "runtime/formats/words/numbers.hpp"

namespace lockstep {
namespace {

class Spelled : public ExactColumn {
 public:
  Spelled(ColumnPtr input, std::map<size_t, Names> lists)
      : ExactColumn(input->format()), coded(std::move(input)), spellings(std::move(lists)) {}

  void read_exact(int64_t first, int64_t count, double* out) const override { coded->read_exact(first, count, out); }

  ColumnPtr coded;
  std::map<size_t, Names> spellings;
};

class OneHot : public ExactColumn {
 public:
  struct Feature {
    size_t start = 0;  // in an expanded example
    bool is_category = false;
    std::map<double, size_t> values;  // the index of each code's value
  };

  OneHot(ColumnPtr coded, std::vector<Feature> features, int64_t width)
      : ExactColumn({coded->name(), {coded->examples(), width}}),
        coded_(std::move(coded)),
        features_(std::move(features)) {}

  void read_exact(int64_t first, int64_t count, double* out) const override {
    std::vector<double> codes(count * features_.size());
    coded_->read_exact(first, count, codes.data());
    expand(codes, out);
  }

  void pick_exact(std::span<const int> examples, double* out) const override {
    std::vector<double> codes(examples.size() * features_.size());
    coded_->pick_exact(examples, codes.data());
    expand(codes, out);
  }

  void prefetch(int64_t example) const override { coded_->prefetch(example); }
  Origin origin(int64_t example) const override { return coded_->origin(example); }

 private:
  void expand(const std::vector<double>& codes, double* out) const {
    for (auto code = codes.begin(); code != codes.end(); out += example_elements()) {
      std::fill_n(out, example_elements(), 0.0);
      for (const auto& [start, is_category, values] : features_) {
        const double given = *code++;
        if (!is_category) {
          out[start] = given;
        } else if (const auto found = values.find(given); found != values.end() && !std::isnan(given)) {
          out[start + found->second] = 1;
        }
      }
    }
  }

  ColumnPtr coded_;
  std::vector<Feature> features_;
};

const Spelled* as_spelled(const ColumnPtr* input) { return dynamic_cast<const Spelled*>(input->get()); }

double number_of(const std::string& value) { return parse_number(value); }

bool are_numbers(const Names& values) {
  return std::ranges::none_of(values, [](const std::string& value) { return std::isnan(number_of(value)); });
}

std::optional<size_t> find_feature(const std::string& name, const Schema& schema) {
  if (const auto place = find_name(schema.features, name, "the input")) return place;
  Names leaves;  // a field goes by its own name too
  std::ranges::transform(schema.features, std::back_inserter(leaves), leaf_of);
  return find_name(leaves, name, "the input");
}

size_t place_of(const Category& category, const Schema& schema) {
  if (const auto place = find_feature(category.feature, schema)) return *place;
  refuse("data.categories names {}, which is no feature{}", shown(category.feature),
         schema.features.empty() ? "" : "; the features are " + listed(schema.features));
}

void find_values(Category& category, size_t place, const std::vector<ColumnPtr*>& inputs, Names& notes) {
  constexpr size_t kAlwaysFew = 10;
  std::set<std::string> sorted;
  size_t examples = 0;
  for (const ColumnPtr* input : inputs) {
    const Spelled* spelled = as_spelled(input);
    if (spelled == nullptr)
      refuse("{} has no column or array of its own for the category {}", (*input)->name(), shown(category.feature));
    std::ranges::remove_copy_if(spelled->spellings.at(place), std::inserter(sorted, sorted.end()), is_gap);
    examples += spelled->examples();
  }
  const std::string name = fmt::format("{} of {}", shown(category.feature), (*inputs[0])->name());
  if (sorted.empty()) refuse("{} has nothing but gaps; add it to `ignore`", name);
  if (sorted.size() > std::max(kAlwaysFew, examples / 2))
    refuse("{} holds text with {} different values in {} examples, too many to learn from; add it to `ignore`", name,
           sorted.size(), examples);
  const auto count = [&] {
    Counts counts;
    for (const ColumnPtr* input : inputs)
      count_spellings(**input, place, as_spelled(input)->spellings.at(place), counts);
    return counts;
  };
  category.values = without_respellings({sorted.begin(), sorted.end()}, count, "the values of " + name, notes);
  Names& values = category.values;
  if (!are_numbers(values)) return;
  std::ranges::stable_sort(values, {}, number_of);
  values.erase(std::ranges::unique(values, {}, number_of).begin(), values.end());  // such as 1 and 1.0
}

std::map<double, size_t> values_of_codes(const Category& category, const Names& spellings, const std::string& file,
                                         Names& notes) {
  std::map<double, size_t> values;
  Names unseen;
  for (size_t code = 0; code < spellings.size(); ++code) {
    if (is_gap(spellings[code])) continue;
    if (const auto found = find_value(category.values, spellings[code])) {
      values[static_cast<double>(code)] = *found;
    } else {
      unseen.push_back(spellings[code]);
    }
  }
  if (!unseen.empty())
    notes.push_back(fmt::format("{}: training has not seen {} in {}, which counts as none of its values", file,
                                listed(unseen), shown(category.feature)));
  return values;
}

ColumnPtr expanded(const ColumnPtr& input, const Schema& schema, Names& notes) {
  if (input->format().shape.size() > 2 || input->example_elements() != std::ssize(schema.features)) {
    refuse("{} has examples of shape {}, but the features are {}", input->name(), to_text(input->example_shape()),
           listed(schema.features));
  }
  const Spelled* spelled = as_spelled(&input);
  std::vector<OneHot::Feature> features(schema.features.size());
  const std::vector<ExpandedFeature> all = expanded_features(schema);
  for (size_t i = 0; i < all.size(); ++i) {
    const auto& [place, code] = all[i];
    OneHot::Feature& feature = features[place];
    if (!feature.is_category) feature = {i, code.has_value(), {}};
    if (!code) continue;
    feature.values[*code] = i - feature.start;
    if (std::abs(*code) < kLargestWholeNumber) feature.values.emplace(static_cast<float>(*code), i - feature.start);
  }
  if (spelled != nullptr) {
    for (const Category& category : schema.categories) {
      const size_t place = place_of(category, schema);
      features[place].values = values_of_codes(category, spelled->spellings.at(place), input->name(), notes);
    }
  }
  return std::make_shared<OneHot>(spelled != nullptr ? spelled->coded : input, std::move(features), std::ssize(all));
}

}  // namespace

void declare_categories(const Names& names, Schema& schema) {
  for (const std::string& name : names) {
    const Category category{name};
    if (schema.features.empty()) {
      schema.categories.push_back(category);
    } else if (!schema.name.empty() && !find_feature(name, schema)) {
      continue;
    } else if (!std::ranges::binary_search(places_of_categories(schema), place_of(category, schema))) {
      refuse("data.categories names {}, but the model was trained on it as a number; take it off that list",
             shown(name));
    }
  }
}

void drop_categories_of_others(Schema& schema) {
  if (schema.name.empty()) return;
  std::erase_if(schema.categories, [&](const Category& category) { return !find_feature(category.feature, schema); });
}

void check_categories_are_taken(const Names& names, const Schema& schema) {
  for (const std::string& name : names) {
    const auto takes_it = [&](const Schema& input) { return find_feature(name, input).has_value(); };
    if (!schema.inputs.empty() && std::ranges::none_of(schema.inputs, takes_it))
      refuse("data.categories names {}, which is no feature of the inputs {}", shown(name),
             listed(names_of_parts(schema.inputs)));
  }
}

std::vector<size_t> places_of_categories(const Schema& schema) {
  std::set<size_t> places;
  for (const Category& category : schema.categories) {
    if (!places.insert(place_of(category, schema)).second)
      refuse("data.categories names {} twice", shown(category.feature));
  }
  return {places.begin(), places.end()};
}

ColumnPtr with_spellings(ColumnPtr input, std::map<size_t, Names> spellings) {
  return spellings.empty() ? input : std::make_shared<Spelled>(std::move(input), std::move(spellings));
}

ColumnPtr with_spellings_in_use(const ColumnPtr& all, ColumnPtr some) {
  const Spelled* spelled = as_spelled(&all);
  if (spelled == nullptr) return some;
  std::map<size_t, Names> spellings = spelled->spellings;
  for (auto& [place, values] : spellings) {
    Counts counts;
    count_spellings(*some, place, values, counts);
    std::ranges::replace_if(
        values, [&](const std::string& value) { return counts[value] == 0; }, "");  // as a gap
  }
  return with_spellings(std::move(some), std::move(spellings));
}

ColumnPtr stack_with_categories(const std::vector<Array>& arrays, const Schema& schema, const std::string& name) {
  const std::vector<size_t> places = places_of_categories(schema);
  std::vector<ColumnPtr> features;
  std::map<size_t, Names> spellings;
  for (const Array& array : arrays) {
    if (array.header.shape.size() != 1) {
      refuse("{} has shape {}, but beside a category each feature has one value per example", array.name,
             to_text(array.header.shape));
    }
    if (!std::ranges::binary_search(places, features.size())) {
      features.push_back(column_of(array));
      continue;
    }
    const Targets coded = Targets::coded(array);
    spellings[features.size()] = coded.labels;
    features.push_back(coded.column);
  }
  return with_spellings(stack(std::move(features), name), std::move(spellings));
}

void expand_categories(const std::vector<ColumnPtr*>& inputs, Schema& schema, Names& notes) {
  if (schema.categories.empty()) return;
  for (Category& category : schema.categories) {
    const size_t place = place_of(category, schema);
    category.feature = schema.features[place];
    if (category.values.empty()) find_values(category, place, inputs, notes);
  }
  for (ColumnPtr* input : inputs) *input = expanded(*input, schema, notes);
}

std::vector<ExpandedFeature> expanded_features(const Schema& schema) {
  std::vector<Names> values(schema.features.size());
  for (const Category& category : schema.categories) values[place_of(category, schema)] = category.values;
  std::vector<ExpandedFeature> all;
  for (int64_t place = 0; place < std::ssize(values); ++place) {
    if (values[place].empty()) all.push_back({place, std::nullopt});
    const bool stand_for_themselves = are_numbers(values[place]);
    for (size_t i = 0; i < values[place].size(); ++i)
      all.push_back({place, stand_for_themselves ? number_of(values[place][i]) : static_cast<double>(i)});
  }
  return all;
}

Standardization with_categories_unscaled(Standardization scaling, const Schema& schema) {
  const std::vector<ExpandedFeature> all = expanded_features(schema);
  for (size_t i = 0; i < all.size(); ++i) {
    if (!all[i].code) continue;
    scaling.mean.at(i) = 0;
    scaling.deviation.at(i) = 1;
  }
  return scaling;
}

}  // namespace lockstep

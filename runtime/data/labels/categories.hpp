// Features that hold one of a few values, such as a colour or a country.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "runtime/data/schema/source.hpp"
#include "runtime/formats/arrays/array.hpp"

namespace lockstep {

// Enters the features `names` as categories. Once the features are fixed, it refuses one that was not a category then.
void declare_categories(const Names& names, Schema& schema);
// A named input keeps only those that are among its features.
void drop_categories_of_others(Schema& schema);
// Refuses one of `names` that none of the schema's named inputs has as a category.
void check_categories_are_taken(const Names& names, const Schema& schema);

// Where the schema's categories are among its features, in order. Refuses one that is no feature.
std::vector<size_t> places_of_categories(const Schema& schema);

// Marks an input [N, F] whose features at some places are codes into those lists of spellings.
ColumnPtr with_spellings(ColumnPtr input, std::map<size_t, Names> spellings);
// `some` examples of the input `all`, with those of its spellings that they have.
ColumnPtr with_spellings_in_use(const ColumnPtr& all, ColumnPtr some);

// An input of one array [N] for each of the schema's features, some of which are categories.
ColumnPtr stack_with_categories(const std::vector<Array>& arrays, const Schema& schema, const std::string& name);

// Gives each input a 0 or 1 for each value of a category. A gap, or a value that training has not seen, gets only
// zeros. An input of bare numbers holds the codes below. If the schema has no values yet, those of these inputs are
// taken.
void expand_categories(const std::vector<ColumnPtr*>& inputs, Schema& schema, Names& notes);

// For each number that the model gets: the feature that it comes from, and for a category, the code that it is 1 for.
// A value's code is its index, unless all values of the category are numbers, which stand for themselves.
struct ExpandedFeature {
  int64_t place;
  std::optional<double> code;
};
std::vector<ExpandedFeature> expanded_features(const Schema& schema);

// Leaves the 0 and 1 of each value as they are. Scaled by its deviation, a rare value would dwarf the other features.
Standardization with_categories_unscaled(Standardization scaling, const Schema& schema);

}  // namespace lockstep

// Gives columns their roles, by their names and their values. Each take_ function enters its choice in the draft, and
// removes those columns from `columns`.
#pragma once

#include <optional>

#include "launch/job/starter/draft.hpp"

namespace lockstep {

// The lower, the likelier it is that this names a target.
std::optional<int> rank_as_target(const Wording& wording);
void take_target(Profiles& columns, Draft& draft);
void take_as_target(Profiles& columns, size_t index, Draft& draft);

// Whether the column weighs examples, alone or as a factor. `columns` are all those beside it.
bool weighs_examples(const Profile& column, const Profiles& columns);
// Without `could_be_features`, nothing that is called a weight is taken for a mass.
void take_weights(Profiles& columns, Draft& draft, bool could_be_features);

bool is_named_as_id(const Wording& wording);
bool is_named_as_time(const Wording& wording);
// A row number or an id.
bool identifies_rows(const Profile& column);
// Of words among numbers, and of a lone word among common ones.
void warn_of_odd_cells(const Profile& column);
// Leaves the features. Beside arrays, text cannot be one, and no column has to be.
void take_non_features(Profiles& columns, Draft& draft, bool are_beside_arrays);

}  // namespace lockstep

#pragma once

#include <string>
#include <vector>

#include "runtime/data/columns/column.hpp"
#include "runtime/formats/arrays/array.hpp"

namespace lockstep {

// Arrays whose first `rank` axes agree, as the features along a new axis after those. An array with more axes gives a
// feature for each of its values there.
ColumnPtr as_features(std::vector<Array> arrays, size_t rank, const std::string& name);

}  // namespace lockstep

// Values that tell rows apart and reach no model, such as event numbers, names of series and times.
#pragma once

#include <memory>
#include <string_view>

#include "runtime/data/columns/column.hpp"
#include "runtime/formats/arrays/array.hpp"

namespace lockstep {

// A number stands for itself. A date is its seconds and a quarter: as whole numbers, days would all fall into one fold.
// Other text, and a number too long for float64, gets a whole number below 2^52 that depends on its letters alone.
// NaN for a gap.
double key_of(std::string_view text, char decimal = '.');

// A column [N] whose read_exact() gives each `stride`th of `values`.
ColumnPtr column_of_keys(const std::string& name, int64_t rows, std::shared_ptr<const double> values,
                         size_t stride = 1);
// Refuses an array that has not one value for each example.
ColumnPtr column_of_keys(const Array& array);

}  // namespace lockstep

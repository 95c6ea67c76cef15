#pragma once

#include "runtime/data/columns/column.hpp"
#include "runtime/formats/arrays/array.hpp"

namespace lockstep {

// Refuses an array of text.
ColumnPtr column_of(Array array);

}  // namespace lockstep

#pragma once

#include "runtime/data/column.hpp"
#include "runtime/formats/array.hpp"

namespace lockstep {

// Refuses an array of text.
ColumnPtr column_of(Array array);

}  // namespace lockstep

#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

// tokens [..., 1] as int32, table [vocabulary, units] -> [..., units]. A token of -1 gives zeros.
Value look_up(Value tokens, Value table);

// sequences [batch, steps, units], table [at least steps, units] -> each step plus its row of the table
Value add_positions(Value sequences, Value table);

}  // namespace lockstep

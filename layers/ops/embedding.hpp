#pragma once

#include "layers/graph/graph.hpp"

namespace lockstep {

// tokens [..., 1] as int32, table [vocabulary, units] -> [..., units]. A token of -1 gives zeros.
Value look_up(Value tokens, Value table);
// Its gradient: writes to each row of `sums` the sum of those `rows` that have its token.
void sum_by_token(Value tokens, Value rows, Value sums);

// sequences [batch, steps, units], table [at least steps, units] -> each step plus its row of the table
Value add_positions(Value sequences, Value table);

}  // namespace lockstep

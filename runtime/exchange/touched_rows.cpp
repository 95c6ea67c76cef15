#include "runtime/exchange/touched_rows.hpp"

#include "kernels/core/portable.hpp"
#include "kernels/embedding/embedding.cuh"

namespace lockstep {

std::optional<TouchedRows> TouchedRows::find(Value table, Value table_gradient) {
  const Node* sum = table.graph().producer(table_gradient);
  if (sum == nullptr || sum->operation->name() != SumByToken::kName) return std::nullopt;
  return TouchedRows{table, sum->inputs.front(), sum->inputs.back()};
}

bool TouchedRows::are_smaller(int ranks, DType type) const {
  // An all-reduce moves its bytes twice.
  return ranks * (tokens.spec().bytes() + gradient.spec().bytes()) < 2 * table.spec().with_type(type).bytes() &&
         ranks * gradient.spec().stored_elements() <= kMostElements;
}

void TouchedRows::sum_into(Value table_gradient, Value all_tokens, Value all_gradients) const {
  Graph& graph = table.graph();
  const Value spans = graph.compute(portable(TokenSpans{all_tokens.rows(), table.rows()}), {all_tokens},
                                    {DType::i32, {2LL * table.rows()}});
  graph.add(portable(SumByToken{all_gradients.layout(), table_gradient.layout()}), {all_tokens, spans, all_gradients},
            {table_gradient});
}

}  // namespace lockstep

#include "layers/ops/embedding.hpp"

#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "kernels/embedding/embedding.cuh"
#include "kernels/embedding/positions.cuh"
#include "layers/graph/gradients.hpp"
#include "layers/ops/linear.hpp"

namespace lockstep {
namespace {

// With few tokens, each repeats so often that a GPU sums faster by multiplying with their one-hot matrix.
constexpr int kLargestOneHot = 512;

}  // namespace

Value look_up(Value tokens, Value table) {
  Graph& graph = tokens.graph();
  if (tokens.type() != DType::i32 || tokens.cols() != 1)
    refuse("it takes integer tokens [N, T], so it must be the first layer");
  const int vocabulary = table.rows();
  const Spec result = tokens.spec().with_cols(table.cols()).with_type(graph.compute_type());
  const Value y = graph.compute(portable(LookUp{table.layout(), result.layout()}), {tokens, table}, result);
  return with_gradient(table, y, [=, &graph](Value dy) {
    if (graph.options().device == DeviceKind::cuda && vocabulary <= kLargestOneHot) {
      const Spec one_hot = result.with_cols(vocabulary);
      return linear_weight_gradient(graph.compute(portable(OneHot{one_hot.layout()}), {tokens}, one_hot), dy);
    }
    const Value gradient = graph.temporary(table.spec().with_type(DType::f32));
    sum_by_token(tokens, dy, gradient);
    return gradient;
  });
}

void sum_by_token(Value tokens, Value rows, Value sums) {
  Graph& graph = tokens.graph();
  const Value spans =
      graph.compute(portable(TokenSpans{tokens.rows(), sums.rows()}), {tokens}, {DType::i32, {2LL * sums.rows()}});
  graph.add(portable(SumByToken{rows.layout(), sums.layout()}), {tokens, spans, rows}, {sums});
}

Value add_positions(Value sequences, Value table) {
  Graph& graph = sequences.graph();
  if (sequences.shape().size() != 3 || sequences.cols() != table.cols())
    refuse("cannot add positions {} to sequences {}", to_text(table.shape()), to_text(sequences.shape()));
  const auto steps = static_cast<int>(sequences.shape()[1]);
  if (steps > table.rows())
    refuse("it has {} steps, but the sequences have {}; raise steps, or cut the sequences", table.rows(), steps);
  const Value y = graph.compute(portable(AddPositions{sequences.layout(), table.layout(), steps}), {sequences, table},
                                sequences.spec());
  graph.define_gradient({sequences, table}, {y}, [=, &graph](Gradients& gradients) {
    const Value dy = gradients.of(y);
    const Spec sums = table.spec().with_type(DType::f32);
    gradients.add(table, [&] {
      return graph.compute(portable(SumByPosition{dy.layout(), sums.layout(), steps}), {dy}, sums);
    });
    gradients.add(sequences, [&] { return dy; });
  });
  return y;
}

}  // namespace lockstep

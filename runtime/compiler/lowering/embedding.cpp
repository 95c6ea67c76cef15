#include "kernels/embedding/embedding.cuh"

#include "kernels/core/portable.hpp"
#include "kernels/embedding/positions.cuh"
#include "runtime/compiler/lowering/embedding.hpp"
#include "runtime/compiler/lowering/linear.hpp"
#include "runtime/compiler/lowering/rules.hpp"

namespace lockstep {
namespace {

// With few tokens, each repeats so often that a GPU sums faster by multiplying with their one-hot matrix.
constexpr int kLargestOneHot = 512;

std::vector<Buffer> lower_embedding(Lowering& lower, const Operation& op) {
  KernelGraph& graph = lower.kernels();
  const Buffer tokens = lower(op["tokens"]), table = lower(op["table"]);
  const int vocabulary = table.rows();
  const Spec result = op.result().spec();
  const Buffer y = graph.compute(portable(LookUp{table.layout(), result.layout()}), {tokens, table}, result);
  return {with_gradient(table, y, [=, &graph](Buffer dy) {
    if (graph.target().device == DeviceKind::cuda && vocabulary <= kLargestOneHot) {
      const Spec one_hot = result.with_cols(vocabulary);
      return emit::linear_weight_gradient(graph.compute(portable(OneHot{one_hot.layout()}), {tokens}, one_hot), dy);
    }
    const Buffer gradient = graph.temporary(table.spec().with_type(DType::f32));
    emit::sum_by_token(tokens, dy, gradient);
    return gradient;
  })};
}

std::vector<Buffer> lower_positions(Lowering& lower, const Operation& op) {
  KernelGraph& graph = lower.kernels();
  const Buffer sequences = lower(op["sequences"]), table = lower(op["table"]);
  const auto steps = static_cast<int>(sequences.shape()[1]);
  const Buffer y = graph.compute(portable(AddPositions{sequences.layout(), table.layout(), steps}), {sequences, table},
                                 sequences.spec());
  graph.define_gradient({sequences, table}, {y}, [=, &graph](Gradients& gradients) {
    const Buffer dy = gradients.of(y);
    const Spec sums = table.spec().with_type(DType::f32);
    gradients.add(table, [&] {
      return graph.compute(portable(SumByPosition{dy.layout(), sums.layout(), steps}), {dy}, sums);
    });
    gradients.add(sequences, [&] { return dy; });
  });
  return {y};
}

}  // namespace

void emit::sum_by_token(Buffer tokens, Buffer rows, Buffer sums) {
  KernelGraph& graph = tokens.graph();
  const Buffer spans =
      graph.compute(portable(TokenSpans{tokens.rows(), sums.rows()}), {tokens}, {DType::i32, {2LL * sums.rows()}});
  graph.add(portable(SumByToken{rows.layout(), sums.layout()}),
            {{"tokens", tokens}, {"spans", spans}, {"rows", rows}, {"sums", sums}});
}

LoweringRules embedding_rules() { return {{"embedding", lower_embedding}, {"add_positions", lower_positions}}; }

}  // namespace lockstep

#include "layers/ops/embedding.hpp"

#include "kernels/core/error.hpp"
#include "layers/ops/kinds.hpp"

namespace lockstep {
namespace {

std::vector<Spec> infer_embedding(const Operation& op) {
  const Value tokens = op["tokens"];
  if (tokens.type() != DType::i32 || tokens.cols() != 1)
    refuse("it takes integer tokens [N, T], so it must be the first layer");
  return {tokens.spec().with_cols(op["table"].cols()).with_type(op.graph->compute_type())};
}

std::vector<Spec> infer_positions(const Operation& op) {
  const Value sequences = op["sequences"], table = op["table"];
  if (sequences.rank() != 3 || sequences.cols() != table.cols())
    refuse("cannot add positions {} to sequences {}", to_text(table.shape()), to_text(sequences.shape()));
  if (const int64_t steps = sequences.shape()[1]; steps > table.rows())
    refuse("it has {} steps, but the sequences have {}; raise steps, or cut the sequences", table.rows(), steps);
  return {sequences.spec()};
}

}  // namespace

OperationKinds embedding_kinds() {
  return {
      {"embedding", {{"tokens"}, {"table"}}, infer_embedding},
      {"add_positions", {{"sequences"}, {"table"}}, infer_positions},
  };
}

Value look_up(Value tokens, Value table) { return trace("embedding", {tokens, table}); }
Value add_positions(Value sequences, Value table) { return trace("add_positions", {sequences, table}); }

}  // namespace lockstep

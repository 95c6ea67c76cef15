#include "layers/catalog/sequence.hpp"

#include "kernels/core/error.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/embedding.hpp"
#include "layers/ops/reshape.hpp"

namespace lockstep::nn {
namespace {

SweepInputs with_parameters(const Scope& scope, const RecurrentOptions& options, const std::string& suffix,
                            const Flow& input) {
  const Cell cell{options.cell, options.activation, options.gate_activation, options.update_weighs_new ? 1 : 0, 0};
  const int64_t units = options.units;
  const int64_t rows = cell.gates() * units;
  const Initializer plain = Initializer::for_fan_in(units);
  // The gate's bias is the sum of two, so one takes the value and the other 0.
  const auto bias = [&](float share) {
    return options.forget_bias && cell.has_c()
               ? Initializer{plain.kind, plain.scale, units, 2 * units, share * *options.forget_bias}
               : plain;
  };
  return {cell,
          input.values,
          input.lengths,
          scope.parameter("weight_ih" + suffix, {rows, input.values.cols()}, plain),
          scope.parameter("weight_hh" + suffix, {rows, units}, plain),
          scope.parameter("bias_ih" + suffix, {rows}, bias(1)),
          scope.parameter("bias_hh" + suffix, {rows}, bias(0))};
}

Recurred recur_statefully(const Scope& scope, const RecurrentOptions& options, const Flow& input) {
  if (options.bidirectional)
    refuse("a stateful layer cannot be bidirectional: the reverse direction has no past to carry");
  const Shape shape{input.values.shape()[0], options.units};
  States first(options.layers);
  for (int layer = 0; layer < options.layers; ++layer) {
    first[layer].h = scope.carried(fmt::format("h_l{}", layer), shape);
    if (options.cell == CellKind::lstm) first[layer].c = scope.carried(fmt::format("c_l{}", layer), shape);
  }
  Recurred result = recur(scope, options, input, first);
  for (int layer = 0; layer < options.layers; ++layer) {
    scope.carry(fmt::format("h_l{}", layer), result.last[layer].h);
    if (result.last[layer].c) scope.carry(fmt::format("c_l{}", layer), result.last[layer].c);
  }
  return result;
}

}  // namespace

void expect_sequence(const Flow& flow) {
  if (flow.lengths && flow.values.shape().size() == 3) return;
  refuse("it needs sequences [N, T, F], but each example has shape {}; tokens need an embedding first",
         to_text(example_shape(flow.values)));
}

Layer embedding(const EmbeddingOptions& options) {
  const auto forward = [options](const Scope& scope, const Flow& flow) {
    Value tokens = flow.values;
    if (tokens.type() == DType::i32 && flow.lengths) {
      tokens =
          cast(weigh(step_mask(flow.lengths, tokens.shape()), tokens + 1.0F) + -1, DType::i32);  // padding becomes -1
    }
    return flow.with(
        look_up(tokens, scope.parameter("weight", {options.vocab, options.units}, Initializer::normal(1))));
  };
  return {.kind = "embedding", .forward = forward, .vocabulary = options.vocab, .takes_any_width = true};
}

Layer sequence_mean() {
  const auto forward = [](const Scope&, const Flow& flow) -> Flow {
    expect_sequence(flow);
    const Value total = sum_per_example(weigh(step_mask(flow.lengths, flow.values.shape()), flow.values));
    const Value is_empty = less(flow.lengths, constant_like(flow.lengths, 1.0F));
    return {cast(total / (flow.lengths + is_empty), flow.values.type())};
  };
  return {.kind = "sequence_mean", .forward = forward, .takes_any_width = true};
}

Recurred recur(const Scope& scope, const RecurrentOptions& options, const Flow& input, const States& first) {
  expect_sequence(input);
  const size_t directions = options.bidirectional ? 2 : 1;
  if (options.layers < 1) refuse("it needs at least one layer");
  if (!first.empty() && first.size() != directions * options.layers)
    refuse("it needs {} states, but was given {}", directions * options.layers, first.size());
  Recurred result{{input.values, cast(input.lengths, DType::i32)}, {}};
  for (int layer = 0; layer < options.layers; ++layer) {
    const Flow below =
        result.sequence.with(layer > 0 ? scope.dropout(result.sequence.values, options.dropout) : input.values);
    for (size_t direction = 0; direction < directions; ++direction) {
      SweepInputs inputs =
          with_parameters(scope, options, fmt::format("_l{}{}", layer, direction > 0 ? "_reverse" : ""), below);
      if (!first.empty()) inputs.first = first[result.last.size()];
      inputs.reversed = direction > 0;
      inputs.has_twin = options.bidirectional;
      const SweepOutputs outputs = sweep(inputs);
      result.sequence.values =
          direction > 0 ? concatenate_columns(result.sequence.values, outputs.sequence) : outputs.sequence;
      result.last.push_back(outputs.last);
    }
  }
  return result;
}

Layer recurrent(const RecurrentOptions& options) {
  const auto forward = [options](const Scope& scope, const Flow& flow) -> Flow {
    const Recurred result = options.stateful ? recur_statefully(scope, options, flow) : recur(scope, options, flow);
    if (!options.last_only) return result.sequence;
    const Value h = result.last.back().h;
    return {cast(options.bidirectional ? concatenate_columns(result.last.rbegin()[1].h, h) : h,
                 scope.graph().compute_type())};
  };
  const char* kind = options.cell == CellKind::rnn ? "rnn" : options.cell == CellKind::lstm ? "lstm" : "gru";
  return {.kind = kind, .forward = forward, .is_stateful = options.stateful, .takes_any_width = true};
}

States recur_once(const Scope& scope, const RecurrentOptions& options, Value x, const States& states) {
  if (x.shape().size() != 2) refuse("one step's input must be [batch, features], not {}", to_text(x.shape()));
  return recur(scope, options,
               {reshape(x, {x.rows(), 1, x.cols()}), full(scope.graph(), {DType::i32, {x.rows(), 1}}, 1)}, states)
      .last;
}

States reset_unless(Value keep, States states) {
  for (State& state : states)
    state = {state.h ? weigh(keep, state.h) : Value{}, state.c ? weigh(keep, state.c) : Value{}};
  return states;
}

}  // namespace lockstep::nn

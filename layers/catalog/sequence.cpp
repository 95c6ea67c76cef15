#include "layers/catalog/sequence.hpp"

#include "kernels/core/error.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/embedding.hpp"
#include "layers/ops/image.hpp"
#include "layers/ops/linear.hpp"
#include "layers/ops/reshape.hpp"
#include "layers/ops/softmax.hpp"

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

Value with_zero_padding(const Flow& flow) { return weigh(step_mask(flow.lengths, flow.values.shape()), flow.values); }

Value has_steps(Value lengths) { return less(constant_like(lengths, 0.0F), lengths); }

Layer pooling(const char* kind, Value (*pool)(const Scope&, const Flow&)) {
  const auto forward = [pool](const Scope& scope, const Flow& flow) -> Flow {
    expect_sequence(flow);
    return {cast(pool(scope, flow), flow.values.type())};
  };
  return {.kind = kind, .forward = forward, .takes_any_width = true};
}

// WindowAxis::output() of each length. In floats it is one kernel; the half keeps rounding away from whole numbers.
Value lengths_after(const WindowAxis& window, Value lengths) {
  const Value places = (lengths + (2 * window.padding - window.extent() + window.stride + 0.5)) / window.stride;
  return cast(weigh(has_steps(lengths), maximum(places, constant_like(places, 0))), DType::i32);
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
  return pooling("sequence_mean", [](const Scope&, const Flow& flow) {
    const Value total = sum_per_example(with_zero_padding(flow));
    const Value is_empty = less(flow.lengths, constant_like(flow.lengths, 1.0F));
    return total / (flow.lengths + is_empty);
  });
}

Layer sequence_sum() {
  return pooling("sequence_sum",
                 [](const Scope&, const Flow& flow) { return sum_per_example(with_zero_padding(flow)); });
}

Layer sequence_max() {
  return pooling("sequence_max",
                 [](const Scope&, const Flow& flow) { return max_of_steps(flow.values, flow.lengths); });
}

// As a sum, since that and its gradient merge with the maps beside them.
Layer sequence_first() {
  return pooling("sequence_first", [](const Scope&, const Flow& flow) {
    return sum_per_example(with_zero_padding({flow.values, has_steps(flow.lengths)}));
  });
}

// The score has no bias, which the softmax would cancel.
Layer attention_pool() {
  return pooling("attention_pool", [](const Scope& scope, const Flow& flow) {
    const Value x = flow.values;
    const Value weight = scope.parameter("weight", {1, x.cols()}, Initializer::for_fan_in(x.cols()));
    const Value scores = linear(x, weight, {}, {.float_output = true});
    const Value is_valid = step_mask(flow.lengths, x.shape());
    const Value masked = where(is_valid, scores, constant_like(scores, kLowest));
    const Value shares = lockstep::softmax(reshape(masked, {x.shape()[0], x.shape()[1]}));
    return sum_per_example(weigh(is_valid, x * reshape(shares, scores.shape())));
  });
}

Layer conv1d(const Conv1dOptions& options) {
  const bool keeps_steps =
      options.stride == 1 && 2LL * options.padding == int64_t{options.dilation} * (options.kernel - 1);
  const auto forward = [options, keeps_steps](const Scope& scope, const Flow& flow) -> Flow {
    expect_sequence(flow);
    // Without padding, no valid step of the result sees any other.
    const Value x = options.padding > 0 ? with_zero_padding(flow) : flow.values;
    const Window window = window_along(x, options.kernel, options.stride, options.padding, options.dilation);
    const Shape stored = filter_shape(x, window, options.channels, options.groups);
    const auto initializer = Initializer::for_fan_in(stored[2] * options.kernel);
    const Value weight = scope.parameter("weight", {options.channels, stored[2], options.kernel}, stored, initializer);
    const Value bias = options.bias ? scope.parameter("bias", {options.channels}, initializer) : Value{};
    return {convolve(x, weight, bias, window, options.groups),
            keeps_steps ? flow.lengths : lengths_after(window.width, flow.lengths)};
  };
  return {.kind = "conv1d", .forward = forward, .takes_any_width = keeps_steps};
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

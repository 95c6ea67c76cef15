// Every layer, operation and loss: one row here checks its gradients, its back ends and its fusion.
#include <cmath>

#include "tests/support/checks.hpp"
#include "tests/support/probe.hpp"

namespace lockstep::test {
namespace {

struct Row {
  std::string name;
  Probe::Trace trace;
};

// Images are [batch, height, width, channels].
Row layer_row(const std::string& name, const Layer& layer, const Shape& input) {
  return {name, [=](Probe& probe) { return probe.apply(layer, input); }};
}

Row unary_row(const std::string& name, const Shape& input, const std::function<Value(Value)>& function) {
  return {name, [=](Probe& probe) { return function(probe.input(input)); }};
}

Row binary_row(const std::string& name, const Shape& left, const Shape& right,
               const std::function<Value(Value, Value)>& function) {
  return {name, [=](Probe& probe) {
            const Value first = probe.input(left);
            return function(first, probe.input(right));
          }};
}

Row loss_row(const std::string& name, const Loss& loss, const Spec& target, const std::vector<float>& values) {
  return {name, [=](Probe& probe) {
            const Value weight = probe.constant({DType::f32, {3, 1}}, {1.5F, 0, -0.5F});
            return loss.score(probe.input({3, 3}) * 3, probe.constant(target, values), weight).terms;
          }};
}

Value some_lengths(Probe& probe) { return probe.constant({DType::i32, {3, 1}}, {4, 0, 2}); }

Row sequence_row(const std::string& name, const Layer& layer) {
  return {name, [=](Probe& probe) { return probe.apply(layer, Flow{probe.input({3, 4, 5}), some_lengths(probe)}); }};
}

Row embedding_row(const std::string& name, int vocabulary) {
  return {name, [=](Probe& probe) {
            const Value tokens = probe.constant({DType::i32, {3, 4, 1}}, {0, 2, 0, 0, 1, 1, 1, 1, 2, 3, 1, 1});
            return probe.apply(nn::embedding({vocabulary, 11}), Flow{tokens, some_lengths(probe)});
          }};
}

// The gradient reaches both first states, from both last ones and from the sequence.
Value through_states(Probe& probe) {
  const Flow input{probe.input({3, 4, 5}), some_lengths(probe)};
  const State first{probe.input({3, 6}), probe.input({3, 6})};
  const nn::Recurred result = nn::recur(probe.scope(), {.units = 6}, input, {first});
  return concatenate_columns(result.last[0].h + sum_per_example(result.sequence.values), result.last[0].c);
}

Value iterated_cell(Probe& probe) {
  const Value keep = probe.constant({DType::f32, {3, 1}}, {1, 0, 1});
  nn::States states;
  for (int step = 0; step < 3; ++step) {
    states = nn::recur_once(probe.scope(), {.cell = CellKind::gru_reset_before, .units = 4}, probe.input({3, 5}),
                            nn::reset_unless(keep, states));
  }
  return states[0].h;
}

// Through a layer's own weights, the scores would be too even to show a mistake.
Row attend_row(const std::string& name, int heads, int head_size, bool causal) {
  return {name, [=](Probe& probe) {
            return attend(probe.input({3, 4, 3LL * heads * head_size}) * 2, some_lengths(probe), heads, causal);
          }};
}

Value tied_table(Probe& probe) {
  const Value tokens = probe.constant({DType::i32, {3, 4, 1}}, {0, 2, 0, 0, 1, 1, 1, 1, 2, 3, 1, 1});
  const Layer model = nn::sequential({nn::embedding({5, 6}), nn::dense({.units = 6}), nn::tied_dense({"layer.0"})});
  return probe.apply(model, Flow{tokens, some_lengths(probe)});
}

// As the page on operations has it.
Flow simple_attention(const Scope& scope, const Flow& flow) {
  const Value x = flow.values;
  const Value queries = scope.apply(nn::dense({.units = x.cols()}), "queries", flow).values;
  const Value scores = matmul(queries, transpose(x)) / std::sqrt(x.cols());
  const Value is_valid = transpose(step_mask(flow.lengths, x.shape()));
  return flow.with(matmul(softmax(where(is_valid, scores, constant_like(scores, -1e9))), x));
}

Value dot_product_attention(Value queries, Value keys) {
  return matmul(softmax(matmul(queries, transpose(keys)) * 2), keys);
}

// The operations that take tensors of any rank.
std::vector<Row> general_rows() {
  const Shape wide{2, 3, 2, 4, 9};
  return {
      binary_row("broadcast_in_the_middle", {3, 1, 5}, {3, 4, 5}, std::multiplies{}),
      binary_row("broadcast_both_ways", {2, 1, 3, 1, 9}, {4, 1, 2, 1}, std::multiplies{}),
      binary_row("outer_difference", {2, 4, 1, 3}, {2, 1, 4, 3}, [](Value a, Value b) { return sin(a - b); }),
      unary_row("broadcast_to", {3, 1, 1},
                [](Value x) {
                  return broadcast_to(x, {2, 3, 4, 5});
                }),
      unary_row("transpose", {3, 4, 9}, [](Value x) { return transpose(x); }),
      unary_row("transpose_rows", {3, 4, 9}, [](Value x) { return transpose(x, 0, 1); }),
      unary_row("permute", wide,
                [](Value x) {
                  return permute(x, {0, 4, 2, 1, 3});
                }),
      unary_row("merge_heads", {2, 3, 4, 5},
                [](Value x) {
                  return reshape(permute(x, {0, 2, 1, 3}), {2, 4, 15});
                }),
      unary_row("slice_rows", {3, 7, 2, 5}, [](Value x) { return slice(x, 1, 1, 6, 2); }),
      unary_row("slice_every_other_column", {3, 19}, [](Value x) { return slice(x, -1, 1, 19, 2); }),
      unary_row("pad", {3, 4, 5}, [](Value x) { return pad(pad(x, 1, 2, 1), 2, 0, 6); }),
      binary_row("concatenate_rows", {2, 3, 2, 9}, {2, 1, 2, 9},
                 [](Value a, Value b) {
                   return concatenate({a, b, a}, 1);
                 }),
      binary_row("matmul", {2, 3, 4, 5}, {2, 3, 5, 8}, matmul),
      binary_row("matmul_broadcast", {2, 1, 4, 5}, {3, 5, 3}, matmul),
      binary_row("matmul_by_one_matrix", {2, 4, 5}, {5, 3}, matmul),
      binary_row("matmul_of_one_example", {1, 4, 5}, {1, 5, 3}, matmul),
      binary_row("matmul_of_vectors", {6, 1, 5}, {6, 5, 1}, matmul),
      binary_row("matmul_transposed", {3, 5, 4}, {3, 2, 5},
                 [](Value a, Value b) { return matmul(transpose(a), transpose(b)); }),
      binary_row("attention_from_products", {2, 2, 3, 8}, {2, 2, 5, 8}, dot_product_attention),
      sequence_row("masked_attention_from_products", {"simple_attention", simple_attention}),
      unary_row("sum_of_an_inner_axis", wide, [](Value x) { return sum(x, {1}); }),
      unary_row("sum_of_axes_apart", wide,
                [](Value x) {
                  return sum(x, {1, 3, -1}, true);
                }),
      unary_row("sum_of_the_last_axis", {3, 4, 5}, [](Value x) { return sum(x, {-1}); }),
      unary_row("mean", wide,
                [](Value x) {
                  return mean(x, {2, 3});
                }),
      unary_row("max_of_an_inner_axis", {2, 3, 2, 9}, [](Value x) { return max(x, {1}); }),
      unary_row("max_of_columns", {3, 37}, [](Value x) { return max(x, {1}, true); }),
      unary_row("min", {3, 4, 5},
                [](Value x) {
                  return min(x, {1, 2});
                }),
      unary_row("abs", {5, 11}, [](Value x) { return abs(x); }),
      unary_row("sqrt", {5, 11}, [](Value x) { return sqrt(x + 2); }),
      unary_row("rsqrt", {5, 11}, [](Value x) { return rsqrt(x + 2); }),
      unary_row("sin", {5, 11}, [](Value x) { return sin(x * 3); }),
      unary_row("cos", {5, 11}, [](Value x) { return cos(x * 3); }),
      unary_row("erf", {5, 11}, [](Value x) { return erf(x * 2); }),
      unary_row("cube", {5, 11}, [](Value x) { return power(x, 3); }),
      binary_row("power", {5, 11}, {11}, [](Value a, Value b) { return power(a + 2, b); }),
      unary_row("scalars", {5, 11}, [](Value x) { return 1 / (3 - x) - 2 * (-x / 4 - 1); }),
      binary_row("maximum", {5, 11}, {11}, [](Value a, Value b) { return maximum(a, b + 1 / 55.0); }),
      binary_row("minimum", {5, 11}, {11}, [](Value a, Value b) { return minimum(a, b + 1 / 55.0); }),
      binary_row("where", {3, 4, 5}, {3, 1, 5},
                 [](Value a, Value b) { return where(less(a, constant_like(a, 0)), a, b); }),
      unary_row(
          "integers", {5, 11},
          [](Value x) { return x * remainder(arange(x.graph(), 11) * 3 + 1, full_of_integer(x.graph(), {1}, 4)); }),
      unary_row("stop_gradient", {5, 11},
                [](Value x) { return with_gradient(x, stop_gradient(x * x), [x](Value dy) { return 2 * x * dy; }); }),
  };
}

std::vector<Row> table() {
  const Spec soft{DType::f32, {3, 3}};
  const std::vector<float> shares = {0.2F, 0.3F, 0.5F, 1, 0, 0, 0.1F, 0.8F, 0.1F};
  std::vector<Row> rows = {
      layer_row("dense", nn::dense({.units = 11}), {5, 7}),
      layer_row("dense_without_bias", nn::dense({.units = 8, .bias = false}), {5, 16}),
      layer_row("dense_one_output", nn::dense({.units = 1}), {5, 7}),
      layer_row("dense_one_input", nn::dense({.units = 3}), {5, 1}),
      layer_row("dense_on_sequences", nn::dense({.units = 3}), {2, 4, 5}),
      layer_row("dense_relu", nn::sequential({nn::dense({.units = 6}), nn::relu()}), {5, 7}),
      layer_row("residual", nn::residual({{nn::dense({.units = 7}), nn::activation(Activation::tanh)}}), {5, 7}),
layer_row("residual_with_shortcut", nn::residual({{nn::dense({.units = 3})}, {nn::dense({.units = 3})}}), {5, 7}),
layer_row("residual_dropout", nn::residual({.body = {nn::dense({.units = 7})}, .dropout = 0.4F}), {9, 2, 7}),
layer_row("softmax", nn::softmax(), {5, 11}),
      unary_row("softmax_wide", {2, 300}, [](Value x) { return softmax(x * 4); }),
      layer_row("log_softmax", nn::log_softmax(), {5, 11}),
      layer_row("dropout", nn::dropout(0.4F), {5, 11}),
      layer_row("flatten_images", nn::flatten(), {2, 3, 4, 5}),
      {"flatten_ragged",
       [](Probe& probe) {
         return probe.apply(nn::flatten(), Flow{probe.input({3, 4, 5}), some_lengths(probe)});
       }},

      layer_row("conv", nn::conv2d({.channels = 5, .kernel = 3}), {2, 6, 7, 3}),
      layer_row("conv_one_channel", nn::conv2d({.channels = 1, .kernel = 2}), {2, 5, 5, 1}),
      layer_row("conv_strided_padded",
                nn::conv2d({.channels = 4, .kernel = {3, 2}, .stride = {2, 3}, .padding = {1, 2}}), {2, 7, 8, 3}),
      layer_row("conv_dilated_grouped",
                nn::conv2d({.channels = 6, .kernel = 3, .padding = 1, .dilation = 2, .groups = 2}), {2, 7, 6, 4}),
      layer_row("conv_padded_channels", nn::conv2d({.channels = 10, .kernel = {3, 2}, .padding = 1}), {2, 5, 6, 13}),
// With channels in multiples of 8, cuDNN takes the weight as it is stored.
      layer_row("conv8", nn::conv2d({.channels = 16, .kernel = 3, .padding = 1}), {2, 6, 5, 8}),
      layer_row("conv8_pointwise", nn::conv2d({.channels = 8, .kernel = 1, .bias = false}), {2, 4, 4, 16}),
      layer_row("conv8_strided", nn::conv2d({.channels = 8, .kernel = {3, 2}, .stride = 2, .padding = {1, 0}}),
                {2, 7, 7, 8}),
      layer_row("conv8_dilated", nn::conv2d({.channels = 8, .kernel = 3, .padding = 1, .dilation = 2}), {2, 7, 6, 8}),
      layer_row("conv8_grouped", nn::conv2d({.channels = 32, .kernel = 3, .groups = 2}), {2, 5, 5, 16}),
      layer_row("conv8_depthwise", nn::conv2d({.channels = 8, .kernel = 3, .padding = 1, .groups = 8}), {2, 5, 5, 8}),
      layer_row("conv8_pointwise_strided", nn::conv2d({.channels = 16, .kernel = 1, .stride = {2, 3}}), {2, 5, 6, 8}),
      layer_row("transposed", nn::conv_transpose2d({.channels = 3, .kernel = 2, .stride = 2}), {2, 3, 4, 5}),
      layer_row("transposed_one_channel", nn::conv_transpose2d({.channels = 1, .kernel = 1, .stride = 2}), {2, 3, 2, 1}),
      layer_row("transposed_grouped", nn::conv_transpose2d({.channels = 6, .kernel = {3, 2}, .stride = {2, 3}, .padding = {1, 0}, .output_padding = {1, 2}, .dilation = {1, 2}, .groups = 2}), {2, 3, 4, 4}),
      layer_row("transposed_padded_channels", nn::conv_transpose2d({.channels = 10, .kernel = 3, .padding = 1}), {2, 3, 4, 3}),
      layer_row("transposed8", nn::conv_transpose2d({.channels = 8, .kernel = 4, .stride = 2, .padding = 1}), {2, 3, 4, 16}),
      layer_row("upsample", nn::upsample({.factor = {2, 3}}), {2, 3, 4, 9}),
      layer_row("upsample_bilinear", nn::upsample({{4, 3}, Interpolation::bilinear}), {2, 3, 4, 9}),
      layer_row("upsample_one_pixel", nn::upsample({2, Interpolation::bilinear}), {2, 1, 1, 1}),
      layer_row("patches", nn::patches({.size = {2, 3}, .units = 5}), {2, 4, 6, 3}),
      layer_row("group_norm", nn::group_norm({3}), {2, 3, 4, 12}),
      layer_row("group_norm_one_channel", nn::group_norm({1}), {2, 3, 4, 1}),
      layer_row("group_norm_of_features", nn::group_norm({2}), {3, 10}),
      layer_row("group_norm_silu", nn::sequential({nn::group_norm({2}), nn::activation(Activation::silu)}), {2, 3, 5, 4}),
      layer_row("group_norm_after_conv", nn::sequential({nn::conv2d({.channels = 6, .kernel = 2}), nn::group_norm({2})}), {2, 4, 4, 3}),
      sequence_row("group_norm_after_conv1d", nn::sequential({nn::conv1d({.channels = 6, .kernel = 2}), nn::group_norm({2})})),
      sequence_row("group_norm_ragged", nn::sequential({nn::group_norm({1}), nn::activation(Activation::gelu)})),
      layer_row("batch_norm", nn::batch_norm(), {9, 11}),
      layer_row("batch_norm_one_channel", nn::batch_norm(), {2, 3, 4, 1}),
      layer_row("batch_norm_many_rows", nn::batch_norm(), {3, 9, 10, 130}),
      sequence_row("batch_norm_ragged", nn::batch_norm()),
      layer_row("max_pool", nn::max_pool({.kernel = 2}), {2, 5, 4, 3}),
      layer_row("max_pool_overlapping", nn::max_pool({.kernel = 3, .stride = 2, .padding = 1}), {1, 4, 4, 9}),
      layer_row("conv_pooled_first", nn::sequential({nn::conv2d({.channels = 3, .kernel = 1}), nn::activation(Activation::tanh), nn::max_pool({.kernel = 2})}), {2, 2, 4, 1}),
layer_row("avg_pool", nn::avg_pool({.kernel = {2, 3}}), {2, 5, 6, 3}),
      layer_row("avg_pool_overlapping", nn::avg_pool({.kernel = 3, .stride = 2, .padding = 1}), {2, 5, 5, 9}),
      layer_row("global_avg_pool", nn::global_avg_pool(), {2, 3, 4, 5}),

      embedding_row("embedding", 5),
embedding_row("embedding_of_many_tokens", 600),
sequence_row("sequence_mean", nn::sequence_mean()),
sequence_row("sequence_sum", nn::sequence_sum()),
sequence_row("sequence_max", nn::sequence_max()),
sequence_row("sequence_first", nn::sequence_first()),
sequence_row("attention_pool", nn::attention_pool()),
sequence_row("conv1d", nn::conv1d({.channels = 6, .kernel = 3, .padding = 1})),
sequence_row("conv1d8_strided", nn::sequential({nn::dense({.units = 8}), nn::conv1d({.channels = 8, .kernel = 2, .stride = 2, .padding = 1, .dilation = 2})})),
sequence_row("rnn", nn::recurrent({.cell = CellKind::rnn, .units = 6, .layers = 2, .dropout = 0.3F})),
// Positive states keep the single recurrent gradient from cancelling down to bf16's rounding.
sequence_row("rnn_of_one_unit", nn::recurrent({.cell = CellKind::rnn, .units = 1, .activation = Activation::sigmoid})),
sequence_row("lstm", nn::recurrent({.units = 9, .bidirectional = true})),
sequence_row("gru", nn::recurrent({.cell = CellKind::gru, .units = 7, .bidirectional = true, .last_only = true})),
sequence_row("gru_reset_before", nn::recurrent({.cell = CellKind::gru_reset_before, .units = 7, .update_weighs_new = true})),
{"recurrent_states", through_states},
{"iterated_cell", iterated_cell},

binary_row("add_bias", {5, 11}, {11}, std::plus{}),
      binary_row("add_scalar", {5, 11}, {1}, std::plus{}),
      binary_row("subtract_column", {5, 11}, {5, 1}, std::minus{}),
      binary_row("multiply", {5, 11}, {5, 11}, std::multiplies{}),
      binary_row("multiply_trailing_dimensions", {4, 5}, {3, 4, 5}, std::multiplies{}),
      binary_row("multiply_column_by_row", {5, 1}, {11}, std::multiplies{}),
      binary_row("divide", {5, 11}, {11}, [](Value a, Value b) { return a / (b + 2); }),
      binary_row("concatenate", {5, 3}, {5, 10}, concatenate_columns),
      binary_row("concatenate_spread", {3, 4, 3}, {3, 10}, [](Value a, Value b) { return concatenate_columns(a, spread(b, {3, 4, 10})); }),
      binary_row("grouped_linear", {5, 6}, {4, 3}, [](Value x, Value w) { return linear(x, w, {}, {.groups = 2}); }),
      binary_row("linear_to_float", {5, 6}, {4, 6},
                 [](Value x, Value w) { return linear(x, w, {}, {.float_output = true}); }),
      unary_row("exp", {5, 11}, [](Value x) { return exp(x); }),
      unary_row("log", {5, 11}, [](Value x) { return log(x + 2); }),
      unary_row("slice", {5, 19}, [](Value x) { return slice_columns(x, 3, 10); }),
      unary_row("reshape", {4, 15}, [](Value x) { return reshape(x, {4, 5, 3}); }),
      unary_row("spread", {3, 5}, [](Value x) { return spread(x, {3, 4, 5}); }),
      unary_row("spread_column", {3, 1}, [](Value x) { return spread(x, {3, 4, 5}); }),
      unary_row("sum_columns", {5, 11}, sum_columns),
      unary_row("sum_per_example", {3, 4, 5}, sum_per_example),
      unary_row("sum_all_rows", {3, 4, 5}, sum_all_rows),
      binary_row("sum_of_many_rows", {1100, 3}, {3}, std::multiplies{}),
      unary_row("value_used_twice", {5, 11}, [](Value x) { return x * x + activation(Activation::tanh, x); }),
      {"masked_steps",
       [](Probe& probe) {
         const Value x = probe.input({3, 4, 5});
         return weigh(step_mask(some_lengths(probe), x.shape()), x);
       }},
      {"shared_weights",
       [](Probe& probe) {
         const Layer block = nn::sequential({nn::dense({.units = 7}), nn::activation(Activation::tanh)});
         return probe.apply(block, Flow{probe.apply(block, Shape{5, 7})});
       }},

      layer_row("layer_norm", nn::layer_norm(), {2, 9, 11}),
      layer_row("rms_norm", nn::rms_norm(), {2, 9, 11}),
      layer_row("rms_norm_between_sums", nn::sequential({nn::residual({{nn::dense({.units = 11})}}), nn::residual({{nn::rms_norm(), nn::dense({.units = 11})}})}), {2, 9, 11}),
      unary_row("exact_gelu", {5, 11}, [](Value x) { return exact_gelu(x * 3); }),
      sequence_row("positions", nn::positions(6)),
      sequence_row("attention", nn::attention({.heads = 1})),
      attend_row("attend", 2, 8, false),
      attend_row("attend_causal", 2, 16, true),
      attend_row("attend_odd_heads", 3, 3, false),
      attend_row("attend_heads_of_one", 1, 1, true),
      {"tied_dense", tied_table},

      loss_row("mse", nn::mse(), soft, shares),
      loss_row("huber", nn::huber(1.1F), soft, shares),
      loss_row("sigmoid_cross_entropy", nn::sigmoid_cross_entropy(), soft, shares),
      loss_row("softmax_cross_entropy_soft", nn::softmax_cross_entropy(), soft, shares),
      loss_row("softmax_cross_entropy_classes", nn::softmax_cross_entropy(), {DType::i32, {3, 1}}, {2, 0, 1}),
      loss_row("label_smoothing", nn::softmax_cross_entropy(Normalize::count, 0.3F), {DType::i32, {3, 1}}, {2, 0, 1}),
  };
  for (const std::string& name : nn::activation_names())
    rows.push_back({name, [name](Probe& probe) {
                      return probe.apply(nn::activation(name), Flow{probe.input({5, 11}) * 3});
                    }});
  std::ranges::move(general_rows(), std::back_inserter(rows));
  return rows;
}

using Gradient = TableTest<Row>;

TEST_P(Gradient, MatchesFiniteDifferences) {
  // Below the spacing of the inputs, so that no step crosses a kink.
  constexpr float kStep = 4e-3F;
  // Each run waits for the device. The comparison with the CPU, below, covers a GPU's other elements.
  const size_t most_elements = backend().is_gpu() ? 2 : 64;
  Probe probe(backend(), row().trace);
  NamedTensors point = probe.point();
  for (const auto& [name, gradient] : probe.run(point).gradients) {
    const size_t count = gradient.values.size();
    const double typical = norm(gradient.values) / std::sqrt(count);
    ASSERT_GT(typical, 0) << name;
    for (size_t i = 0; i < count; i += ceil_div(count, most_elements) | 1U) {
      float& value = point[name].values[i];
      const float centre = value;
      value = centre + kStep;
      const double above = probe.run(point).objective;
      value = centre - kStep;
      const double below = probe.run(point).objective;
      value = centre;
      EXPECT_NEAR(gradient.values[i], (above - below) / (2 * kStep), 2e-3 * typical) << name << "[" << i << "]";
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Layers, Gradient, testing::Combine(testing::ValuesIn(table()), every_device()), ByName{});

using Parity = TableTest<Row>;

TEST_P(Parity, MatchesUnfusedFloat32OnTheCpu) {
  const Reading want = Probe(kCpu, row().trace, {.fused = false}).run();
  const Reading got = Probe(backend(), row().trace).run();
  const double tolerance = backend().tolerance(1e-5, 2e-2);
  EXPECT_TRUE(is_close(got.output, want.output, tolerance));
  EXPECT_TRUE(is_close(got.gradients, want.gradients, tolerance));
}

INSTANTIATE_TEST_SUITE_P(Layers, Parity, testing::Combine(testing::ValuesIn(table()), every_backend()), ByName{});

}  // namespace
}  // namespace lockstep::test

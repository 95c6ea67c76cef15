#include "tests/export/own_models.hpp"

#include <algorithm>
#include <limits>

#include "layers/ops/kinds.hpp"
#include "runtime/compiler/lowering/lowering.hpp"

namespace lockstep::test {
namespace {

Value learned(const Scope& scope, const std::string& name, const Shape& shape) {
  return scope.parameter(name, shape, Initializer::uniform(0.5F));
}

Value squashed(Value x) { return activation(Activation::tanh, x); }

const OperationKind kCube{
    "cube", {{"x"}}, like_first_operand, [](const Operation& op) { return op["x"] * op["x"] * op["x"]; }};

// [batch, 6] -> [batch, many]
Flow functions(const Scope& scope, const Flow& flow) {
  Graph& graph = scope.graph();
  const Value x = linear(flow.values, learned(scope, "weight", {6, 3}), learned(scope, "bias", {6}), {.groups = 2});
  const Value size = abs(x) + 0.5F, offset = scope.statistic("offset", 6, 0.25F);
  const Value choice = cast(less(slice_columns(x, 0, 1), constant_like(slice_columns(x, 0, 1), 0)), DType::i32);
  const Value weight = full(graph, {DType::f32, {x.rows(), 1}}, 0.5F);
  const Score hard = lockstep::softmax_cross_entropy(stop_gradient(x), choice, weight);
  const Score soft = lockstep::softmax_cross_entropy(stop_gradient(x), stop_gradient(softmax(-x)), weight);
  const Value assigned = scope.statistic("assigned", 6, 0);
  assign(assigned, stop_gradient(learned(scope, "bias", {6})) * 9);
  log(x);  // nothing reads it
  return {concatenate({sqrt(size) + rsqrt(size), power(size, sin(x)) - cos(x), erf(x) / size, exp(-size) * log(size),
                       softplus(x) + assigned, maximum(x, offset) - minimum(x, -offset), log_softmax(x),
                       where(equal(x, max(x, {-1}, true)), x, constant_like(x, -1)), weigh(maximum(x, x * 0), size),
                       with_gradient(x, less(x, offset), [](Value dy) { return dy; }),
                       graph.add(kCube, {squashed(x)}).result(), hard.terms, soft.terms},
                      -1)};
}

// Attention by hand in five axes, with the batch and the steps folded into one on the way.
Value attention_by_hand(const Scope& scope, const Flow& flow) {
  const int64_t batch = flow.values.shape()[0], steps = flow.values.shape()[1];
  const Value rows = linear(reshape(flow.values, {batch * steps, 4}), learned(scope, "weight", {12, 4}));
  const Value heads = permute(reshape(rows, {batch, steps, 2, 3, 2}), {0, 2, 3, 1, 4});
  const Value places = arange(scope.graph(), steps);
  const Value scores = matmul(heads, transpose(heads));
  const Value hidden = constant_like(scores, -std::numeric_limits<float>::infinity());
  const Value mixed = matmul(softmax(where(less(reshape(places, {steps, 1}), places), hidden, scores)), heads);
  return reshape(permute(mixed, {0, 3, 1, 2, 4}), {batch, steps, 12});
}

// [batch, steps, 4] -> [batch, steps, many]. Some sums go over padded steps, which must hold zeros.
Flow any_rank(const Scope& scope, const Flow& flow) {
  const Value x = flow.values;
  const int64_t batch = x.shape()[0], steps = x.shape()[1];
  const Value before = slice(pad(x, 1, 1, 0), 1, 0, steps);
  const Value left =
      full_of_integer(scope.graph(), {batch, steps, 1}, steps) - reshape(arange(scope.graph(), steps), {steps, 1});
  const Value normed = scope.apply(nn::batch_norm(), "norm", flow).values;
  const Value swept = scope.apply(nn::recurrent({.units = 4, .bidirectional = true}), "lstm", flow).values;
  const Value pooled = concatenate({mean(x, {1}), max(x, {1}), sum(normed, {1}), sum(swept, {1})}, -1);
  const Value spaced =
      trace("unslice", {slice(x, -1, 0, 4, 2)}, {{"axis", 2}, {"begin", 1}, {"end", 5}, {"step", 3}, {"size", 6}});
  return flow.with(concatenate({attention_by_hand(scope, flow), x - before, sin(left), spaced,
                                spread(squashed(pooled), {batch, steps, pooled.cols()}),
                                broadcast_to(learned(scope, "bias", {3}), {batch, steps, 3}),
                                x * sum(x, {1, 2}, true) * learned(scope, "gain", {1, 1, 4}) * 0.1F},
                               -1));
}

// tokens [batch, steps, 1] -> [batch, steps, 6]. The product wraps around, and some divisors are 0 or negative.
Flow hashed_tokens(const Scope& scope, const Flow& flow) {
  const Value tokens = flow.values;
  const Value hash = remainder(tokens * 1'540'483'477 + 12'345, constant_like(tokens, 7));
  const Value divisor = minimum(maximum(tokens - 5, constant_like(tokens, -2)), constant_like(tokens, 3));
  const Value rows = look_up(where(equal(hash, constant_like(hash, 3)), constant_like(hash, -1), hash),
                             learned(scope, "table", {7, 6}));
  const Value extra = sin(floor_divide(hash - 3, divisor)) + cos(remainder(hash - 3, divisor)) +
                      look_up(hash - 1, squashed(learned(scope, "table", {7, 6})));
  return flow.with(cast(rows + extra, scope.graph().compute_type()));
}

// [batch, height, width, 3] -> [batch, height / 2, width / 2, 9]
Flow gated_image(const Scope& scope, const Flow& flow) {
  const Value filters = scope.parameter("weight", {4, 3, 3, 3}, {4, 3, 3, 3}, Initializer::uniform(0.3F));
  const Value x =
      convolve(flow.values, filters - mean(filters, {1, 2, 3}, true), {}, window_over(flow.values, 3, 1, 1), 1);
  const Value gate = linear(mean(x, {1, 2}), learned(scope, "gate", {4, 4}));
  const Value gated = x * spread(activation(Activation::sigmoid, gate), x.shape()) +
                      learned(scope, "plane", {1, x.shape()[1], x.shape()[2], 4});
  const Value mixed = linear(softmax(pad(gated, 2, 1, 0)), learned(scope, "mix", {4, 4}));
  const Value cut = slice(mixed, 2, 0, x.shape()[2]);
  const Window halving = window_over(cut, 2, 2, 0);
  return {concatenate({max_pool(cut, halving), average_pool(gated, window_over(gated, 2, 2, 1, 3)),
                       average_pool(max(gated, {-1}, true), halving)},
                      -1)};
}

// A decoder that reads its own answers, for 3 steps whatever the input's.
Flow encoder_decoder(const Scope& scope, const Flow& input) {
  const nn::RecurrentOptions cell{.cell = CellKind::lstm, .units = 5};
  const int64_t batch = input.values.shape()[0];
  nn::States states = nn::recur(scope.child("encoder"), cell, input).last;
  Value answer = full(scope.graph(), {DType::f32, {batch, 11}}, 0);
  std::vector<Value> logits;
  for (int step = 0; step < 3; ++step) {
    states = nn::recur_once(scope.child("decoder"), cell, answer, states);
    logits.push_back(nn::dense({.units = 11}).forward(scope.child("head"), {states.back().h}).values);
    answer = softmax(logits.back());
  }
  return {reshape(concatenate(logits, -1), {batch, 3, 11})};
}

// A GRU whose weights are computed, and whose state goes on into the next batch.
Flow remembering(const Scope& scope, const Flow& flow) {
  const Value x = flow.values, bias = learned(scope, "bias", {15});
  const SweepOutputs outputs = sweep({.cell = {CellKind::gru, Activation::tanh, Activation::sigmoid, 1, 0},
                                      .x = x,
                                      .lengths = flow.lengths,
                                      .weight_ih = learned(scope, "weight_ih", {15, x.cols()}),
                                      .weight_hh = squashed(learned(scope, "weight_hh", {15, 5})),
                                      .bias_ih = bias,
                                      .bias_hh = bias * 0.5F,
                                      .first = {scope.carried("h", {x.shape()[0], 5})}});
  scope.carry("h", outputs.last.h);
  return flow.with(outputs.sequence);
}

// An operation for each step, so the graph takes only the steps that it was trained on.
Flow unrolled(const Scope& /*scope*/, const Flow& flow) {
  Value total = slice(flow.values, 1, 0, 1);
  for (int64_t step = 1; step < flow.values.shape()[1]; ++step)
    total = squashed(total) + slice(flow.values, 1, step, step + 1);
  return {sum_per_example(total)};
}

// The graph holds for up to 7 steps. Beyond those, no shape would show that it is wrong.
Flow windowed(const Scope& /*scope*/, const Flow& flow) {
  return {mean(slice(flow.values, 1, 0, std::min<int64_t>(flow.values.shape()[1], 7)), {1})};
}

// Only this program can lower it.
Flow opaque(const Scope& scope, const Flow& flow) {
  static const OperationKind kDouble{
      "double", {{"x", [](const Operation&, Value dy) { return dy * 2; }}}, like_first_operand};
  lowering_rules()["double"] = [](Lowering& lower, const Operation& op) {
    return std::vector{lower(stop_gradient(op["x"]) * 2)};
  };
  return flow.with(scope.graph().add(kDouble, {flow.values * learned(scope, "gain", {flow.values.cols()})}).result());
}

Loss poisson() {
  const auto score = [](Value log_rate, Value count, Value weight) -> Score {
    return {weigh(weight, exp(log_rate) - count * log_rate)};
  };
  return {.name = "poisson", .score = score, .probabilities = [](Value log_rate) { return 1 - exp(-exp(log_rate)); }};
}

}  // namespace

void choose_model(const std::string& name, Job& job) {
  const auto dense = [](int units) { return nn::dense({.units = units}); };
  const int tokens = job.vocabulary ? job.vocabulary->size() : 11;
  const Layer embedding = nn::embedding({.vocab = tokens, .units = 4});
  const Loss classes = nn::softmax_cross_entropy();
  if (name == "tagger") {
    job.model = nn::blocks({{"encoded", {"tracks", "jet"}, {dense(4), nn::activation("tanh")}},
                            {"read", {"words"}, {embedding, nn::positions(9), nn::sequence_mean()}},
                            {"origin", {"encoded", "read"}, {dense(3)}},
                            {"mass", {"encoded"}, {nn::sequence_mean(), dense(1)}}});
    job.heads = {{"origin", classes}, {"mass", nn::mse()}};
    job.heads[0].loss.ignore = -1;
    job.heads[0].loss.scale = 0.25F;
    return;
  }
  if (name == "text_blocks") {
    job.model = nn::blocks({{"embedded", {"input"}, {embedding}},
                            {"mixed", {"embedded"}, {nn::attention({.heads = 2, .causal = true})}},
                            {"next", {"embedded", "mixed"}, {dense(tokens)}, nn::Join::sum}});
    job.heads = {{"next", classes}};
    return;
  }
  const std::map<std::string, std::pair<std::vector<Layer>, Loss>> models{
      {"functions", {{{"functions", functions}, dense(2)}, poisson()}},
      {"any_rank", {{{"any_rank", any_rank}, dense(2)}, nn::mse()}},
      {"hashed_tokens",
       {{{.kind = "hashed", .forward = hashed_tokens, .vocabulary = tokens},
         nn::positions(9),
         nn::attention({.heads = 2}),
         nn::layer_norm(),
         dense(tokens)},
        classes}},
      {"gated_image", {{{"gated_image", gated_image}, nn::conv2d({.channels = 2, .kernel = 1})}, nn::mse()}},
      {"patched",
       {{nn::conv_transpose2d({.channels = 4, .kernel = 2, .stride = 2}), nn::group_norm({2}), nn::upsample(),
         nn::patches({8, 6}), nn::conv1d({.channels = 4, .kernel = 3, .stride = 2}), nn::rms_norm(), nn::exact_gelu(),
         nn::sequence_max(), dense(2)},
        nn::huber(2)}},
      {"encoder_decoder", {{embedding, {"encoder_decoder", encoder_decoder}}, classes}},
      {"text", {{embedding, {.kind = "memory", .forward = remembering, .is_stateful = true}, dense(tokens)}, classes}},
      {"unrolled", {{{"unrolled", unrolled}, dense(2)}, nn::mse()}},
      {"windowed", {{{"windowed", windowed}, dense(2)}, nn::mse()}},
      {"opaque", {{dense(3), {"opaque", opaque}, dense(2)}, nn::mse()}},
      {"stepped", {{{"functions", functions}, dense(2)}, nn::mse()}},
      {"table", {{dense(4), nn::activation("mish"), dense(2)}, classes}},
      {"pictures", {{nn::flatten(), dense(2)}, classes}},
  };
  job.model = nn::sequential(models.at(name).first);
  job.loss = models.at(name).second;
}

}  // namespace lockstep::test

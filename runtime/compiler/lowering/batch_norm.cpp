#include "kernels/batch_norm/gradient.cuh"
#include "kernels/batch_norm/normalize.cuh"
#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "layers/ops/elementwise.hpp"
#include "runtime/compiler/lowering/rules.hpp"
#include "runtime/compiler/lowering/state.hpp"

namespace lockstep {
namespace {

struct Operands {
  Buffer x, weight, bias, running_mean, running_variance;
  Buffer lengths, cursor;  // which say which rows hold data
};

// The tensor that is normalized, and how kernels walk it.
struct Batch {
  Buffer x, presence;
  Strips summing, writing;

  explicit Batch(const Operands& inputs) : x(inputs.x), presence(inputs.lengths ? inputs.lengths : inputs.cursor) {
    const Presence rows{static_cast<int>(x.rows() / x.shape()[0]), inputs.lengths ? 1 : 0};
    summing = Strips::for_sums(x.layout(), rows);
    writing = Strips::for_writing(x.layout(), rows);
  }

  NamedBuffers with(NamedBuffers others) const {
    others.insert({{"presence", presence}, {"x", x}});
    return others;
  }
  Spec floats(int rows) const { return {DType::f32, {rows, x.cols()}}; }
  ChannelParts parts(int count) const { return {summing.floats(), count}; }
};

Buffer measure(const Batch& batch, const Operands& inputs, float momentum, float eps, const Peers& peers) {
  KernelGraph& graph = batch.x.graph();
  ChannelParts parts = batch.parts(batch.summing.parts);
  Buffer moments = graph.temporary(batch.floats(ChannelMoments::kRows * parts.count));
  graph.add(portable(BatchMoments{batch.summing}), batch.with({{"moments", moments}}));
  if (peers.ranks > 1) {
    moments = graph.compute(portable(RankMoments{parts, peers.ranks}), {moments},
                            batch.floats(ChannelMoments::kRows * peers.ranks));
    peers.gather(moments);
    parts.count = peers.ranks;
  }
  const Buffer scaling = graph.temporary(batch.floats(kScalingRows));
  graph.add(portable(BatchScaling{parts, eps, momentum}), {inputs.weight, inputs.bias, moments},
            {scaling, inputs.running_mean, inputs.running_variance});
  return scaling;
}

// Needs nothing of the batch, so it runs ahead on a side lane.
Buffer recall(const Batch& batch, const Operands& inputs, float eps) {
  KernelGraph& graph = batch.x.graph();
  return graph.on(graph.next_side_lane(), [&] {
    return graph.compute(portable(BatchScaling{batch.parts(0), eps, 0}),
                         {inputs.weight, inputs.bias, inputs.running_mean, inputs.running_variance},
                         batch.floats(kScalingRows));
  });
}

// This rank's sums over the batch.
struct Sums {
  Buffer of_bias, of_weight;
  Buffer totals;  // both again, [2, channels]

  Sums(const Batch& batch, const Operands& inputs, Buffer scaling, Buffer dy) {
    KernelGraph& graph = batch.x.graph();
    const Buffer parts = graph.temporary(batch.floats(2 * batch.summing.parts));
    graph.add(portable(BatchNormSums{{batch.summing}}),
              batch.with({{"dy", dy}, {"scaling", scaling}, {"sums", parts}}));
    of_bias = graph.temporary(inputs.bias.spec());
    of_weight = graph.temporary(inputs.weight.spec());
    totals = graph.temporary(batch.floats(2));
    graph.add(portable(BatchNormTotals{batch.parts(batch.summing.parts)}), {parts, scaling},
              {of_bias, of_weight, totals});
  }
};

// Through the batch's own statistics, which takes the sums of all ranks.
Buffer measured_gradient(const Batch& batch, Buffer scaling, Buffer dy, Buffer totals, const Peers& peers) {
  if (peers.ranks > 1) peers.sum(totals);
  const Buffer dx = batch.x.graph().temporary(batch.x.spec());
  dx.graph().add(portable(BatchNormGradient{{batch.writing}}),
                 batch.with({{"dy", dy}, {"scaling", scaling}, {"totals", totals}, {"dx", dx}}));
  return dx;
}

// Running statistics are constants, so the norm only scales each channel.
Buffer recalled_gradient(Lowering& lower, const Operation& norm, Buffer dy) {
  const Value scale = norm["weight"] * rsqrt(norm["running_variance"] + norm.get<float>("eps"));
  return lower.in_compute_type(lower.input(dy) * scale);
}

std::vector<Buffer> lower_batch_norm(Lowering& lower, const Operation& op) {
  Surroundings& around = lower.surroundings();
  const Operands inputs{
      lower.in_compute_type(op["x"]), lower(op["weight"]),  lower(op["bias"]), lower(op["running_mean"]),
      lower(op["running_variance"]),  lower(op["lengths"]), around.cursor};
  const auto momentum = op.get<float>("momentum"), eps = op.get<float>("eps");
  const Peers peers = op.flag("sync") ? around.peers : Peers{};
  const bool measures = lower.target().training && !has_frozen_statistics(op, around.parameters);
  if (measures && !op.flag("sync")) around.parameters.statistics.differ_between_ranks = true;
  const Batch batch(inputs);
  KernelGraph& graph = batch.x.graph();
  if (measures && batch.x.rows() == 1 && peers.ranks == 1)
    refuse("it gets one value for each channel at a time, which has no variance; raise train.batch or micro_batch");
  const Buffer scaling = measures ? measure(batch, inputs, momentum, eps, peers) : recall(batch, inputs, eps);
  const Buffer y = graph.temporary(batch.x.spec());
  graph.add(portable(BatchNormalize{batch.writing}), batch.with({{"scaling", scaling}, {"y", y}}));
  graph.define_gradient({batch.x, inputs.weight, inputs.bias}, {y}, [=, &lower, &op](Gradients& gradients) {
    const Buffer dy = gradients.of(y);
    const Sums sums(batch, inputs, scaling, dy);
    gradients.add(batch.x, [&] {
      return measures ? measured_gradient(batch, scaling, dy, sums.totals, peers) : recalled_gradient(lower, op, dy);
    });
    gradients.add(inputs.bias, [&] { return sums.of_bias; });
    gradients.add(inputs.weight, [&] { return sums.of_weight; });
  });
  return {y};
}

}  // namespace

LoweringRules batch_norm_rules() { return {{"batch_norm", lower_batch_norm}}; }

}  // namespace lockstep

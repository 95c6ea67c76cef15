#include "layers/ops/batch_norm.hpp"

#include "kernels/batch_norm/gradient.cuh"
#include "kernels/batch_norm/normalize.cuh"
#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "layers/graph/gradients.hpp"
#include "layers/ops/elementwise.hpp"

namespace lockstep {
namespace {

// The tensor that is normalized, and how kernels walk it.
struct Batch {
  Value x, presence;
  Strips summing, writing;

  explicit Batch(const BatchNormInputs& inputs)
      : x(cast(inputs.x, inputs.x.graph().compute_type())), presence(inputs.lengths ? inputs.lengths : inputs.cursor) {
    const Presence rows{static_cast<int>(x.rows() / x.shape()[0]), inputs.lengths ? 1 : 0};
    summing = Strips::for_sums(x.layout(), rows);
    writing = Strips::for_writing(x.layout(), rows);
  }

  Spec floats(int rows) const { return {DType::f32, {rows, x.cols()}}; }
  ChannelParts parts(int count) const { return {summing.floats(), count}; }
};

Value measure(const Batch& batch, const BatchNormInputs& inputs, float momentum, float eps, const Peers& peers) {
  Graph& graph = batch.x.graph();
  ChannelParts parts = batch.parts(batch.summing.parts);
  Value moments = graph.compute(portable(BatchMoments{batch.summing}), {batch.presence, batch.x},
                                batch.floats(ChannelMoments::kRows * parts.count));
  if (peers.ranks > 1) {
    moments = graph.compute(portable(RankMoments{parts, peers.ranks}), {moments},
                            batch.floats(ChannelMoments::kRows * peers.ranks));
    peers.gather(moments);
    parts.count = peers.ranks;
  }
  const Value scaling = graph.temporary(batch.floats(kScalingRows));
  graph.add(portable(BatchScaling{parts, eps, momentum}), {inputs.weight, inputs.bias, moments},
            {scaling, inputs.running_mean, inputs.running_variance});
  return scaling;
}

// Needs nothing of the batch, so it runs ahead on a side lane.
Value recall(const Batch& batch, const BatchNormInputs& inputs, float eps) {
  Graph& graph = batch.x.graph();
  return graph.on(graph.next_side_lane(), [&] {
    return graph.compute(portable(BatchScaling{batch.parts(0), eps, 0}),
                         {inputs.weight, inputs.bias, inputs.running_mean, inputs.running_variance},
                         batch.floats(kScalingRows));
  });
}

// The weight and the bias get this rank's sums, like any other parameter. The input needs those of all ranks.
void differentiate(Gradients& gradients, const Batch& batch, const BatchNormInputs& inputs, Value scaling, Value dy,
                   const Peers& peers) {
  Graph& graph = batch.x.graph();
  const Value sums = graph.compute(portable(BatchNormSums{{batch.summing}}), {batch.presence, dy, batch.x, scaling},
                                   batch.floats(2 * batch.summing.parts));
  const Value of_bias = graph.temporary(inputs.bias.spec());
  const Value of_weight = graph.temporary(inputs.weight.spec());
  const Value totals = graph.temporary(batch.floats(2));
  graph.add(portable(BatchNormTotals{batch.parts(batch.summing.parts)}), {sums, scaling}, {of_bias, of_weight, totals});
  gradients.add(batch.x, [&] {
    if (peers.ranks > 1) peers.sum(totals);
    return graph.compute(portable(BatchNormGradient{{batch.writing}}), {batch.presence, dy, batch.x, scaling, totals},
                         batch.x.spec());
  });
  gradients.add(inputs.bias, [&] { return of_bias; });
  gradients.add(inputs.weight, [&] { return of_weight; });
}

}  // namespace

Value batch_norm(const BatchNormInputs& inputs, float momentum, float eps, const Peers& peers) {
  if (!(eps > 0 && momentum >= 0 && momentum <= 1))
    refuse("eps must be above 0 and momentum from 0 to 1, not {} and {}", eps, momentum);
  const Batch batch(inputs);
  Graph& graph = batch.x.graph();
  if (graph.options().training && batch.x.rows() == 1 && peers.ranks == 1)
    refuse("it gets one value for each channel at a time, which has no variance; raise train.batch or micro_batch");
  const Value scaling =
      graph.options().training ? measure(batch, inputs, momentum, eps, peers) : recall(batch, inputs, eps);
  const Value y =
      graph.compute(portable(BatchNormalize{batch.writing}), {batch.presence, batch.x, scaling}, batch.x.spec());
  graph.define_gradient({batch.x, inputs.weight, inputs.bias}, {y}, [=](Gradients& gradients) {
    differentiate(gradients, batch, inputs, scaling, gradients.of(y), peers);
  });
  return y;
}

}  // namespace lockstep

#include "kernels/group_norm/group_norm.cuh"

#include "kernels/core/portable.hpp"
#include "layers/ops/elementwise.hpp"
#include "runtime/compiler/lowering/rules.hpp"

namespace lockstep {
namespace {

std::vector<Buffer> lower_group_norm(Lowering& lower, const Operation& op) {
  KernelGraph& graph = lower.kernels();
  const Buffer x = lower.in_compute_type(op["x"]);
  const Buffer weight = lower(cast(op["weight"], DType::f32)), bias = lower(cast(op["bias"], DType::f32));
  const Buffer shift = op["shift"] ? lower(cast(op["shift"], DType::f32)) : Buffer{};
  const Buffer lengths = op["lengths"] ? lower(cast(op["lengths"], DType::i32)) : Buffer{};
  const GroupNormShape shape{x.layout(), static_cast<int>(x.shape()[0]), op.integer("groups"), lengths ? 1 : 0,
                             activation_named(op.get<std::string>("function"))};
  const Spec parts{DType::f32, {shape.parts().rows, x.cols()}}, pairs{DType::f32, {shape.pairs().rows, x.cols()}};
  const auto run = [lengths, &graph](const auto& body, std::vector<Buffer> inputs, const Spec& result,
                                     size_t count = 1) {
    if (lengths) inputs.insert(inputs.begin(), lengths);
    std::vector<Buffer> outputs(count);
    for (Buffer& output : outputs) output = graph.temporary(result);
    graph.add(portable(body), std::move(inputs), outputs);
    return outputs;
  };
  std::vector<Buffer> moments = run(GroupMoments{shape}, {x}, parts, 2);
  if (shift) moments.push_back(shift);
  const Buffer statistics = run(GroupStatistics{shape, op.get<float>("eps"), shift ? 1 : 0}, moments, pairs)[0];
  const Buffer y = run(GroupNormalize{shape}, {x, statistics, weight, bias}, x.spec())[0];
  graph.define_gradient({x, weight, bias, shift}, {y}, [=](Gradients& gradients) {
    const Buffer dy = gradients.of(y);
    const std::vector<Buffer> sums = run(GroupNormSums{shape}, {x, statistics, weight, bias, dy}, parts, 2);
    const Buffer means = run(GroupNormMeans{shape}, {sums[0], sums[1], weight}, pairs)[0];
    const Buffer dx = run(GroupNormGradient{shape}, {x, statistics, weight, bias, dy, means}, x.spec())[0];
    gradients.add(x, [&] { return dx; });
    gradients.add(shift, [&] { return emit::sum_all_rows(dx); });
    gradients.add(bias, [&] { return emit::sum_all_rows(sums[0]); });
    gradients.add(weight, [&] { return emit::sum_all_rows(sums[1]); });
  });
  return {y};
}

}  // namespace

LoweringRules group_norm_rules() { return {{"group_norm", lower_group_norm}}; }

}  // namespace lockstep

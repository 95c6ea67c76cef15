// The operations that passes put into the kernel of their operand. Each adds that kernel again with more to do, and the
// plain one drops out.
#include "kernels/batch_norm/normalize.cuh"
#include "kernels/core/portable.hpp"
#include "kernels/map/signs.cuh"
#include "kernels/matmul/matmul.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/image.hpp"
#include "runtime/compiler/lowering/rules.hpp"
#include "runtime/compiler/passes/matching/patterns.hpp"

namespace lockstep {
namespace {

const Node* kernel_of(Lowering& lower, Value value) { return lower.kernels().producer(lower(value)); }

// Adds `routine` on `buffers` and on a new one for the result, which it names `result`.
std::vector<Buffer> compute(Lowering& lower, const Operation& op, std::shared_ptr<const Routine> routine,
                            NamedBuffers buffers, std::string_view result) {
  buffers[result] = lower.kernels().temporary(op.result().spec());
  lower.kernels().add(std::move(routine), buffers);
  return {buffers[result]};
}

std::vector<Buffer> lower_product_relu(Lowering& lower, const Operation& op) {
  const Node* node = kernel_of(lower, op["x"]);
  const auto* product = routine_of<MatmulRoutine>(node);
  if (product == nullptr || product->problem().groups > 1) return {};
  MatmulProblem problem = product->problem();
  problem.relu = true;
  return lower.kernels().in_layer(
      node->layer, [&] { return compute(lower, op, std::make_shared<MatmulRoutine>(problem), node->named(), "c"); });
}

std::vector<Buffer> lower_product_relu_keeping_signs(Lowering& lower, const Operation& op) {
  const std::vector<Buffer> results = lower_product_relu(lower, op);
  if (results.empty()) return {};
  const Buffer y = results.front();
  const Spec bytes{DType::u8, {y.rows(), y.layout().packs()}};
  const Buffer signs = y.graph().compute(portable(PackSigns{y.layout(), bytes.layout()}), {y}, bytes);
  return {with_gradient(lower(op["x"]), y, [&lower, y, signs](Buffer dy) {
    Expression slopes = emit::loading(y.spec(), {signs});
    slopes.code[0].opcode = Opcode::sign;
    return lower(lower.input(dy) * lower.input(emit::evaluate(y.graph(), slopes, {signs}, y.spec())));
  })};
}

std::vector<Buffer> lower_batch_norm_add(Lowering& lower, const Operation& op) {
  const Value addend = op[op.get<std::string>("addend")];
  const Node* node = kernel_of(lower, op[op.get<std::string>("norm")]);
  const auto* norm = body_of<BatchNormalize>(node);
  if (norm == nullptr) return {};
  BatchNormalize body = *norm;
  body.adds = 1;
  NamedBuffers buffers = node->named();
  buffers["addend"] = lower(addend);
  const Node* other = op.flag("adds_norm") ? kernel_of(lower, addend) : nullptr;
  if (body_of<BatchNormalize>(other) != nullptr && (*other)["presence"] == buffers["presence"]) {
    body.scales_addend = 1;
    buffers["addend"] = (*other)["x"];
    buffers["addend_scaling"] = (*other)["scaling"];
  }
  return compute(lower, op, portable(body), buffers, "y");
}

std::vector<Buffer> lower_batch_norm_relu(Lowering& lower, const Operation& op) {
  const Node* node = kernel_of(lower, op["x"]);
  const auto* norm = body_of<BatchNormalize>(node);
  if (norm == nullptr) return {};
  BatchNormalize body = *norm;
  body.relu = 1;
  return compute(lower, op, portable(body), node->named(), "y");
}

// No tap wins where the ReLU passes nothing, so the pool's gradient is the ReLU's too.
std::vector<Buffer> lower_batch_norm_pool(Lowering& lower, const Operation& op) {
  const Buffer x = lower(op["x"]);
  const Node* node = kernel_of(lower, op["x"]);
  if (body_of<BatchNormalize>(node) == nullptr) return {};
  const Window window = window_of(op, x.shape());
  const Buffer winners = x.graph().temporary(op.result().spec().with_type(DType::u8));
  const PoolGeometry pool{window, x.layout(), op.result().spec().layout(), winners.layout(), 1};
  const Strips strips = Strips::for_writing(pool.output, {window.height.output() * window.width.output(), 0});
  NamedBuffers buffers = node->named();
  buffers["winners"] = winners;
  const Buffer y = compute(lower, op, portable(BatchNormalizePool{strips, pool}), buffers, "y").front();
  return {with_gradient(x, y, [=](Buffer dy) {
    const Buffer dx = x.graph().temporary(x.spec());
    x.graph().add(portable(Unpool{pool}), {{"pooled_dy", dy}, {"winners", winners}, {"dx", dx}});
    return dx;
  })};
}

}  // namespace

LoweringRules fused_rules() {
  return {{"product_relu", lower_product_relu},
          {"product_relu_keeping_signs", lower_product_relu_keeping_signs},
          {"batch_norm_add", lower_batch_norm_add},
          {"batch_norm_relu", lower_batch_norm_relu},
          {"batch_norm_pool", lower_batch_norm_pool}};
}

}  // namespace lockstep

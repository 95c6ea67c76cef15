#include "layers/catalog/losses.hpp"

#include "kernels/core/error.hpp"
#include "layers/ops/elementwise.hpp"

namespace lockstep::nn {

Loss mse(Normalize normalize) {
  const auto score = [](Value output, Value target, Value weight) -> Score {
    const Value error = output - target;
    return {weigh(weight, error * error)};
  };
  return {.name = "mse", .score = score, .normalize = normalize, .is_squared_error = true};
}

Loss huber(float delta, Normalize normalize) {
  if (!(delta > 0)) refuse("delta must be above 0, not {}", delta);
  // The slope is the clipped error. Written with it as a constant, the gradient is one product, which cannot cancel.
  const auto score = [delta](Value output, Value target, Value weight) -> Score {
    const Value error = output - target;
    const Value slope =
        stop_gradient(maximum(minimum(error, constant_like(error, delta)), constant_like(error, -delta)));
    return {weigh(weight, slope * (error - slope * 0.5F))};
  };
  return {.name = "huber", .score = score, .normalize = normalize, .is_squared_error = true, .delta = delta};
}

Loss sigmoid_cross_entropy(Normalize normalize) {
  const auto score = [](Value logits, Value target, Value weight) -> Score {
    // Positive where the logit and the target lie on the same side of one half.
    const Value agreement = logits * (target + -0.5F);
    const Value hits =
        sum_columns(less(full(logits.graph(), target.spec(), 0), agreement)) * (1 / static_cast<float>(logits.cols()));
    const Value matched = logits * target;
    return {weigh(weight, softplus(logits) - matched), logits.graph().options().training ? Value{} : hits};
  };
  return {.name = "sigmoid_cross_entropy",
          .score = score,
          .normalize = normalize,
          .probabilities = [](Value logits) { return activation(Activation::sigmoid, logits); },
          .least_target = 0,
          .greatest_target = 1};
}

Loss softmax_cross_entropy(Normalize normalize, float label_smoothing) {
  if (!(label_smoothing >= 0 && label_smoothing <= 1))
    refuse("label_smoothing must be from 0 to 1, not {}", label_smoothing);
  // The loss is linear in the labels.
  const auto score = [label_smoothing](Value logits, Value target, Value weight) -> Score {
    if (label_smoothing == 0) return lockstep::softmax_cross_entropy(logits, target, weight);
    const Value even = full(logits.graph(), logits.spec().with_type(DType::f32), 1 / static_cast<float>(logits.cols()));
    const Score given = lockstep::softmax_cross_entropy(logits, target, weight * (1 - label_smoothing));
    return {given.terms + lockstep::softmax_cross_entropy(logits, even, weight * label_smoothing).terms, given.hits};
  };
  return {.name = "softmax_cross_entropy",
          .score = score,
          .normalize = normalize,
          .probabilities = lockstep::softmax,
          .takes_classes = true,
          .least_target = 0,
          .greatest_target = 1,
          .label_smoothing = label_smoothing};
}

}  // namespace lockstep::nn

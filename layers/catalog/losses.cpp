#include "layers/catalog/losses.hpp"

#include "layers/ops/elementwise.hpp"

namespace lockstep::nn {

Loss mse(Normalize normalize) {
  const auto score = [](Value output, Value target, Value weight) -> Score {
    const Value error = output - target;
    return {weigh(weight, error * error)};
  };
  return {"mse", score, normalize};
}

Loss sigmoid_cross_entropy(Normalize normalize) {
  const auto score = [](Value logits, Value target, Value weight) -> Score {
    // Positive where the logit and the target lie on the same side of one half.
    const Value agreement = logits * (target + -0.5F);
    const Value hits =
        sum_columns(less(full(logits.graph(), target.spec(), 0), agreement)) * (1 / static_cast<float>(logits.cols()));
    return {weigh(weight, softplus(logits) - logits * target), logits.graph().options().training ? Value{} : hits};
  };
  return {.name = "sigmoid_cross_entropy",
          .score = score,
          .normalize = normalize,
          .probabilities = [](Value logits) { return activation(Activation::sigmoid, logits); },
          .least_target = 0,
          .greatest_target = 1};
}

Loss softmax_cross_entropy(Normalize normalize) {
  return {.name = "softmax_cross_entropy",
          .score = lockstep::softmax_cross_entropy,
          .normalize = normalize,
          .probabilities = softmax,
          .takes_classes = true,
          .least_target = 0,
          .greatest_target = 1};
}

}  // namespace lockstep::nn

#pragma once

#include <functional>
#include <limits>
#include <string>

#include "kernels/update/totals.cuh"
#include "layers/ops/softmax.hpp"

namespace lockstep {

struct Loss {
  std::string name;
  // output [..., C], target, weight [..., 1]. Rows of weight 0 hold padding and must give 0.
  std::function<Score(Value output, Value target, Value weight)> score;
  Normalize normalize = Normalize::count;
  std::function<Value(Value output)> probabilities{};  // empty if outputs are no logits
  bool takes_classes = false;                          // whether the target may be one class per row
  float least_target = std::numeric_limits<float>::lowest(), greatest_target = std::numeric_limits<float>::max();
  float label_smoothing = 0;  // what `score` was made with
};

namespace nn {

Loss mse(Normalize normalize = Normalize::count);
Loss sigmoid_cross_entropy(Normalize normalize = Normalize::count);
// `label_smoothing` is the share of each label that is spread evenly over all classes.
Loss softmax_cross_entropy(Normalize normalize = Normalize::count, float label_smoothing = 0);

}  // namespace nn
}  // namespace lockstep

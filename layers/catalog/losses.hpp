#pragma once

#include <array>
#include <functional>
#include <limits>
#include <string>

#include "kernels/update/totals.cuh"
#include "layers/ops/softmax.hpp"

namespace lockstep {

// In the order of Normalize.
inline constexpr std::array kNormalizeNames{"count", "weight", "mean_weight"};

struct Loss {
  std::string name;
  // output [..., C], target, weight [..., 1]; images have their channels last. Rows of weight 0 must give 0.
  std::function<Score(Value output, Value target, Value weight)> score;
  Normalize normalize = Normalize::mean_weight;
  std::function<Value(Value output)> probabilities{};  // empty if outputs are no logits
  bool takes_classes = false;                          // whether the target may be one class per row
  float least_target = std::numeric_limits<float>::lowest(), greatest_target = std::numeric_limits<float>::max();
  float label_smoothing = 0;      // what `score` was made with
  int ignore = -100;              // a class whose rows count for nothing, if the outputs are logits
  bool is_squared_error = false;  // whether targets may be standardised, which divides the terms by their variance
  float scale = 1;                // of this loss in the job's
  float delta = 0;  // if not 0, the error in the targets' own unit past which a squared error grows linearly
};

// An output of the model that a loss scores. It has the name of its block and of its target.
struct Head {
  std::string name;
  Loss loss;
};

namespace nn {

Loss mse(Normalize normalize = Normalize::mean_weight);
// Half the squared error up to an error of `delta`, and linear from there.
Loss huber(float delta = 1, Normalize normalize = Normalize::mean_weight);
Loss sigmoid_cross_entropy(Normalize normalize = Normalize::mean_weight);
// `label_smoothing` is the share of each label that is spread evenly over all classes.
Loss softmax_cross_entropy(Normalize normalize = Normalize::mean_weight, float label_smoothing = 0);

}  // namespace nn
}  // namespace lockstep

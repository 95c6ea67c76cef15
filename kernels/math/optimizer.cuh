// The optimizers' rules for one weight, with PyTorch's meaning.
#pragma once

#include "kernels/math/base.cuh"

namespace lockstep {

enum class OptimizerKind : int { sgd, adam, adamw, rmsprop, adagrad, adadelta };

// What all weights share in one update.
struct UpdateScalars {
  float lr;
  float first_correction, second_correction;  // Adam's 1 / (1 - beta1^t) and 1 / sqrt(1 - beta2^t)
  int is_first;
};

struct GroupRates {
  static constexpr int kMostGroups = 127;  // so that a byte can name a weight's group and say whether it decays
  float lr, weight_decay;
};

struct Optimizer {
  static constexpr int kMostMoments = 3;

  OptimizerKind kind = OptimizerKind::sgd;
  float lr = 1e-3F, weight_decay = 0, eps = 1e-8F;
  float momentum = 0;                   // sgd, rmsprop
  float dampening = 0;                  // sgd
  int nesterov = 0;                     // sgd
  float beta1 = 0.9F, beta2 = 0.999F;   // adam, adamw
  int amsgrad = 0;                      // adam, adamw
  float alpha = 0.99F;                  // rmsprop
  int centered = 0;                     // rmsprop
  float lr_decay = 0;                   // adagrad
  float initial_accumulator_value = 0;  // adagrad
  float rho = 0.9F;                     // adadelta
  int decay_norms_and_biases = 1;       // 0 leaves parameters of rank 1 out of weight decay

  // PyTorch's defaults.
  static constexpr Optimizer of(OptimizerKind kind) {
    Optimizer made{.kind = kind};
    if (kind == OptimizerKind::adamw) made.weight_decay = 0.01F;
    if (kind == OptimizerKind::rmsprop || kind == OptimizerKind::adagrad) made.lr = 0.01F;
    if (kind == OptimizerKind::adagrad) made.eps = 1e-10F;
    if (kind == OptimizerKind::adadelta) {
      made.lr = 1;
      made.eps = 1e-6F;
    }
    return made;
  }

  // Numbers of state per weight, all 0 at the start.
  constexpr int moments() const {
    switch (kind) {
      case OptimizerKind::sgd: return momentum != 0 ? 1 : 0;
      case OptimizerKind::rmsprop: return centered != 0 ? 3 : momentum != 0 ? 2 : 1;
      case OptimizerKind::adagrad: return 1;
      case OptimizerKind::adadelta: return 2;
      default: return amsgrad != 0 ? 3 : 2;
    }
  }

  // `update` counts from 1.
  LOCKSTEP_INLINE UpdateScalars scalars(float scheduled_lr, int update) const {
    const auto t = static_cast<float>(update);
    const auto unbiased = [&](float beta) { return -1 / expm1f(t * logf(beta)); };
    return {scheduled_lr / (1 + (t - 1) * lr_decay), unbiased(beta1), sqrtf(unbiased(beta2)), update == 1 ? 1 : 0};
  }

  // The new weight, under a weight decay of `decay`. Updates `state`, which has kMostMoments entries.
  LOCKSTEP_INLINE float updated(float weight, float gradient, float* state, const UpdateScalars& now,
                                float decay) const {
    if (kind == OptimizerKind::adamw) return weight * (1 - now.lr * decay) - now.lr * adam(gradient, state, now);
    return weight - now.lr * direction(gradient + decay * weight, state, now);
  }

 private:
  LOCKSTEP_INLINE static float blend(float& average, float value, float keep) {
    average = keep * average + (1 - keep) * value;
    return average;
  }

  LOCKSTEP_INLINE float adam(float g, float* state, const UpdateScalars& now) const {
    const float mean = blend(state[0], g, beta1);
    float square = blend(state[1], g * g, beta2);
    if (amsgrad != 0) square = state[2] = larger(state[2], square);
    return mean * now.first_correction / (sqrtf(square) * now.second_correction + eps);
  }

  LOCKSTEP_INLINE float direction(float g, float* state, const UpdateScalars& now) const {
    switch (kind) {
      case OptimizerKind::sgd:
        if (momentum == 0) return g;
        state[0] = now.is_first != 0 ? g : momentum * state[0] + (1 - dampening) * g;
        return nesterov != 0 ? g + momentum * state[0] : state[0];
      case OptimizerKind::rmsprop: {
        const float mean = centered != 0 ? blend(state[2], g, alpha) : 0;
        const float variance = larger(blend(state[0], g * g, alpha) - mean * mean, 0.0F);
        state[1] = momentum * state[1] + g / (sqrtf(variance) + eps);
        return state[1];
      }
      case OptimizerKind::adagrad: state[0] += g * g; return g / (sqrtf(state[0] + initial_accumulator_value) + eps);
      case OptimizerKind::adadelta: {
        const float delta = g * sqrtf(state[1] + eps) / sqrtf(blend(state[0], g * g, rho) + eps);
        blend(state[1], delta * delta, rho);
        return delta;
      }
      default: return adam(g, state, now);
    }
  }
};

}  // namespace lockstep

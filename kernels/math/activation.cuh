// Every activation function, its derivative and its name in job files.
#pragma once

#include "kernels/math/exponential.cuh"

namespace lockstep {

enum class Activation : int { identity, relu, leaky_relu, tanh, sigmoid, gelu, silu };
constexpr int kActivationCount = 7;
constexpr const char* kActivationNames[kActivationCount] = {"identity", "relu", "leaky_relu", "tanh",
                                                            "sigmoid",  "gelu", "silu"};

constexpr float kLeakySlope = 0.01F;
constexpr float kGeluScale = 0.7978845608F;  // sqrt(2 / pi)
constexpr float kGeluCubic = 0.044715F;

LOCKSTEP_INLINE float logistic(float x) { return 1 / (1 + exponential(-x)); }

// gelu(x) / x = (1 + tanh u) / 2 = logistic(2u). With tanhf, a GPU could not keep up with its memory.
LOCKSTEP_INLINE float gelu_gate(float x) {
  const float twice_u = x * (2 * kGeluScale + 2 * kGeluScale * kGeluCubic * x * x);
#ifdef __CUDACC_RTC__
  return __fdividef(1, 1 + quick_power_of_two(-kLog2OfE * twice_u));
#else
  return logistic(twice_u);
#endif
}

// `approximate` allows a GPU's one-instruction tanh, whose error is below bf16's rounding.
LOCKSTEP_INLINE float activate(Activation kind, float x, [[maybe_unused]] bool approximate = false) {
#ifdef __CUDACC_RTC__
  if (approximate && (kind == Activation::tanh || kind == Activation::sigmoid)) {
    float t;
    asm("tanh.approx.f32 %0, %1;" : "=f"(t) : "f"(kind == Activation::tanh ? x : 0.5F * x));
    return kind == Activation::tanh ? t : 0.5F * t + 0.5F;
  }
#endif
  switch (kind) {
    case Activation::identity: return x;
    case Activation::relu: return x < 0 ? 0 : x;
    case Activation::leaky_relu: return x < 0 ? kLeakySlope * x : x;
    case Activation::tanh: return hyperbolic_tangent(x);
    case Activation::sigmoid: return logistic(x);
    case Activation::gelu: return x * gelu_gate(x);
    case Activation::silu: return x * logistic(x);
  }
  return x;
}

// Most derivatives follow from the output, so that the input need not be kept for the backward pass.
constexpr bool slope_needs_input(Activation kind) { return kind == Activation::gelu || kind == Activation::silu; }
// Whether a larger input never gives a smaller output.
constexpr bool is_monotonic(Activation kind) { return kind != Activation::gelu && kind != Activation::silu; }

// The derivative. `v` is the input where slope_needs_input(kind), else the output.
LOCKSTEP_INLINE float slope(Activation kind, float v) {
  switch (kind) {
    case Activation::identity: return 1;
    case Activation::relu: return v > 0 ? 1 : 0;
    case Activation::leaky_relu: return v > 0 ? 1 : kLeakySlope;
    case Activation::tanh: return 1 - v * v;
    case Activation::sigmoid: return v * (1 - v);
    case Activation::gelu: {
      const float s = gelu_gate(v);
      return s * (1 + v * (1 - s) * (2 * kGeluScale + 6 * kGeluScale * kGeluCubic * v * v));
    }
    case Activation::silu: {
      const float s = logistic(v);
      return s * (1 + v * (1 - s));
    }
  }
  return 1;
}

// log(1 + e^x), without overflow.
LOCKSTEP_INLINE float softplus(float x) { return larger(x, 0.0F) + log1pf(exponential(-fabsf(x))); }

}  // namespace lockstep

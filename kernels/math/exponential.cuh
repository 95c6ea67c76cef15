// e^x and tanh. The C library's do not vectorize, so the CPU has its own, good to a few units in the last place.
#pragma once

#include "kernels/math/base.cuh"

namespace lockstep {

#ifdef __CUDACC_RTC__

LOCKSTEP_INLINE float exponential(float x) { return expf(x); }
LOCKSTEP_INLINE float hyperbolic_tangent(float x) { return tanhf(x); }

constexpr float kLog2OfE = 1.442695041F;

// One instruction, good to 2 units in the last place. Results below float's normal range become 0.
LOCKSTEP_INLINE float quick_power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

#else

// e^x = power * (1 + rest), for x from -87.3 to 88.8; the power is 0 at the low end
struct SplitExponential {
  float half_power, rest;  // half, since the greatest power is past float's range

  LOCKSTEP_INLINE explicit SplitExponential(float x) {
    constexpr float kRounder = 0x1.8p23F;  // adding it leaves the nearest whole number in the low bits
    const float rounded = x * 1.442695041F + kRounder;
    const float twos = rounded - kRounder;
    const float r = x - twos * 0.693359375F + twos * 2.121944401e-4F;  // ln 2 in two parts
    half_power = __builtin_bit_cast(float, (__builtin_bit_cast(unsigned, rounded) + 126U) << 23U);
    rest =
        r +
        r * r * (1 / 2.0F + r * (1 / 6.0F + r * (1 / 24.0F + r * (1 / 120.0F + r * (1 / 720.0F + r * (1 / 5040.0F))))));
  }
};

LOCKSTEP_INLINE float exponential(float x) {
  const SplitExponential split(smaller(larger(x, -87.3F), 88.8F));
  return split.half_power * (2 + 2 * split.rest);
}

LOCKSTEP_INLINE float hyperbolic_tangent(float x) {
  const SplitExponential split(smaller(2 * fabsf(x), 20.0F));
  const float less_one = 2 * split.half_power * split.rest + (2 * split.half_power - 1);
  return copysignf(less_one / (less_one + 2), x);
}

#endif

}  // namespace lockstep

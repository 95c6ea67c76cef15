// The greater and the lesser of two floats, or NaN if either is.
#pragma once

#include "kernels/math/base.cuh"

namespace lockstep {

LOCKSTEP_INLINE bool is_nan(float x) { return (__builtin_bit_cast(unsigned, x) & 0x7fffffffU) > 0x7f800000U; }
LOCKSTEP_INLINE float maximum_of(float a, float b) { return a < b || is_nan(b) ? b : a; }
LOCKSTEP_INLINE float minimum_of(float a, float b) { return b < a || is_nan(b) ? b : a; }

}  // namespace lockstep

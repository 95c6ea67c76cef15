// Files ending in .cuh compile twice: by the host compiler for the CPU, and by NVRTC, without standard headers.
#pragma once

#ifdef __CUDACC_RTC__
#define LOCKSTEP_INLINE __forceinline__
#define LOCKSTEP_UNROLL _Pragma("unroll")
#else
#include <cmath>
#include <cstring>
#define LOCKSTEP_INLINE __attribute__((always_inline)) inline
#define LOCKSTEP_UNROLL
#endif

namespace lockstep {

template <class T>
constexpr T ceil_div(T value, T divisor) {
  return (value + divisor - 1) / divisor;
}

template <class T>
constexpr T round_up(T value, T multiple) {
  return ceil_div(value, multiple) * multiple;
}

template <class T>
constexpr T smaller(T a, T b) {
  return b < a ? b : a;
}

template <class T>
constexpr T larger(T a, T b) {
  return a < b ? b : a;
}

// The least power of two that reaches `value`, but at most `limit`.
constexpr int power_of_two_for(int value, int limit) {
  int power = 1;
  while (power < value && power < limit) power *= 2;
  return power;
}

constexpr float kLowest = -3.402823466e38F;

template <class T>
LOCKSTEP_INLINE T read_as(const void* address) {
#ifdef __CUDACC_RTC__
  return *static_cast<const T*>(address);
#else
  T value;
  std::memcpy(&value, address, sizeof(T));
  return value;
#endif
}

template <class T>
LOCKSTEP_INLINE void write_as(void* address, const T& value) {
#ifdef __CUDACC_RTC__
  *static_cast<T*>(address) = value;
#else
  std::memcpy(address, &value, sizeof(T));
#endif
}

// A kernel's buffers: its inputs, then its outputs.
struct Buffers {
  static constexpr int kLimit = 24;
  void* at[kLimit];
  int argument = 0;  // for a kernel that is launched many times over the same buffers

  template <class T>
  LOCKSTEP_INLINE T* as(int index) const {
    return static_cast<T*>(at[index]);
  }
};

// How threads share a portable kernel's items. `size` threads work on one item; `interleave` neighbouring items go
// to neighbouring threads, which keeps loads coalesced when a team walks down a column. Both are powers of two.
struct TeamShape {
  int size = 1;
  int interleave = 1;

  constexpr int block_threads() const { return size * interleave > 32 ? size * interleave : 256; }
};

}  // namespace lockstep

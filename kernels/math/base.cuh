// Files ending in .cuh compile twice: by the host compiler for the CPU, and by NVRTC, without standard headers.
#pragma once

#ifdef __CUDACC_RTC__
#define LOCKSTEP_INLINE __forceinline__
#define LOCKSTEP_UNROLL _Pragma("unroll")
#define LOCKSTEP_LANES _Pragma("unroll")
#else
#include <cmath>
#include <cstring>
#define LOCKSTEP_INLINE __attribute__((always_inline)) inline
#define LOCKSTEP_UNROLL _Pragma("GCC unroll 16")
// A loop over a pack's lanes vectorizes only while it is still a loop.
#define LOCKSTEP_LANES _Pragma("GCC unroll 1")
#endif

// Before a loop whose turns touch different memory.
#if defined(__CUDACC_RTC__) || defined(__clang__)
#define LOCKSTEP_INDEPENDENT
#else
#define LOCKSTEP_INDEPENDENT _Pragma("GCC ivdep")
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
  static constexpr int kLimit = 64;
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
  constexpr TeamShape within_warp() const { return {smaller(size, 32), smaller(interleave, 32 / smaller(size, 32))}; }
};

// One thread as a whole team. kernels/cuda/team.cuh has the GPU's.
struct CpuTeam {
  static constexpr int kSize = 1;
  int member = 0;

  template <class T>
  static T sum(const T& value) {
    return value;
  }
  static float max(float value) { return value; }
  static void meet() {}
  static unsigned vote(bool yes) { return yes ? 1 : 0; }
  static int first_voter(unsigned /*votes*/) { return 0; }
  static void lower_to(int& place, int value) { place = smaller(place, value); }
  static void raise_to(int& place, int value) { place = larger(place, value); }
};

template <class Body>
LOCKSTEP_INLINE void each_item(const Body& body, const Buffers& buffers) {
  for (int item = 0, items = body.items(); item < items; ++item) body(item, CpuTeam{}, buffers);
}

}  // namespace lockstep

// How tensors lie in memory, and the loads and stores that convert them to and from float.
#pragma once

#include "kernels/math/base.cuh"

namespace lockstep {

enum class DType : int { f32, bf16, i32, u8 };

constexpr int size_of(DType type) { return type == DType::u8 ? 1 : type == DType::bf16 ? 2 : 4; }

constexpr int kPack = 8;

// Without a branch, which would keep GCC from vectorizing a loop around it.
constexpr int pitch_for(int cols) { return round_up(cols, kPack) - static_cast<int>(cols == 1) * (kPack - 1); }

// Neighbouring columns of one row: the unit of work of most kernels.
struct Pack {
  float lane[kPack];

  LOCKSTEP_INLINE float& operator[](int i) { return lane[i]; }
  LOCKSTEP_INLINE float operator[](int i) const { return lane[i]; }
};

template <class LaneValue>
LOCKSTEP_INLINE Pack make_pack(LaneValue value) {
  Pack pack;
  LOCKSTEP_LANES
  for (int i = 0; i < kPack; ++i) pack[i] = value(i);
  return pack;
}

LOCKSTEP_INLINE Pack splat(float value) {
  return make_pack([&](int) { return value; });
}

LOCKSTEP_INLINE Pack operator+(const Pack& a, const Pack& b) {
  return make_pack([&](int i) { return a[i] + b[i]; });
}

LOCKSTEP_INLINE float sum_of(const Pack& a) {
  return ((a[0] + a[1]) + (a[2] + a[3])) + ((a[4] + a[5]) + (a[6] + a[7]));
}

// A bit for each lane that is above 0.
LOCKSTEP_INLINE unsigned char signs_of(const Pack& a) {
  unsigned bits = 0;
  LOCKSTEP_UNROLL
  for (int i = 0; i < kPack; ++i) bits |= a[i] > 0 ? 1U << i : 0;
  return bits;
}

LOCKSTEP_INLINE float low_bf16(unsigned pair) { return __builtin_bit_cast(float, pair << 16U); }

// Two floats rounded to the nearest even bfloat16.
LOCKSTEP_INLINE unsigned bf16_pair(float low, float high) {
#ifdef __CUDACC_RTC__
  unsigned pair;
  asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(pair) : "f"(high), "f"(low));
  return pair;
#else
  const auto round = [](float value) {
    const auto bits = __builtin_bit_cast(unsigned, value);
    return std::isnan(value) ? 0x7fffU : (bits + 0x7fffU + ((bits >> 16U) & 1U)) >> 16U;
  };
  return round(low) | round(high) << 16U;
#endif
}

template <class T, int Count>
struct alignas(smaller<int>(16, sizeof(T) * Count)) Vector {
  T at[Count];
};

// Every tensor is a matrix whose columns are its last dimension. Rows are `pitch` elements apart: a whole number of
// packs, so that vector loads and tensor cores work at any width, or 1 for a single column.
// The elements between `cols` and `pitch` are 0, because cuBLASLt is only fast if it may take them for data.
struct Layout {
  DType type;
  int rows, cols, pitch;

  constexpr int packs() const { return ceil_div(cols, kPack); }

  LOCKSTEP_INLINE char* address(void* base, int row, int col) const {
    return static_cast<char*>(base) + (static_cast<long long>(row) * pitch + col) * size_of(type);
  }

  LOCKSTEP_INLINE unsigned load_bits(void* base, int row, int col) const {
    const char* at = address(base, row, col);
    if (size_of(type) == 4) return read_as<unsigned>(at);
    return size_of(type) == 2 ? read_as<unsigned short>(at) : read_as<unsigned char>(at);
  }

  LOCKSTEP_INLINE float decode(unsigned bits) const {
    if (type == DType::f32) return __builtin_bit_cast(float, bits);
    return type == DType::bf16 ? low_bf16(bits) : static_cast<float>(static_cast<int>(bits));
  }

  LOCKSTEP_INLINE float load(void* base, int row, int col = 0) const { return decode(load_bits(base, row, col)); }

  LOCKSTEP_INLINE void store(void* base, int row, int col, float value) const {
    char* at = address(base, row, col);
    if (type == DType::f32) write_as(at, value);
    if (type == DType::bf16) write_as(at, static_cast<unsigned short>(bf16_pair(value, 0)));
    if (type == DType::i32) write_as(at, static_cast<int>(value));
    if (type == DType::u8) write_as(at, static_cast<unsigned char>(value));
  }

  // `Width` neighbouring elements of a float tensor, from a column that is a multiple of it: take(i, bits).
  template <int Width, class Take>
  LOCKSTEP_INLINE void load_run(void* base, int row, int col, Take take) const {
    if constexpr (Width == 1) {
      take(0, load_bits(base, row, col));
    } else if (type == DType::f32) {
      const auto words = read_as<Vector<unsigned, Width>>(address(base, row, col));
      LOCKSTEP_LANES
      for (int i = 0; i < Width; ++i) take(i, words.at[i]);
    } else {
      const auto pairs = read_as<Vector<unsigned, Width / 2>>(address(base, row, col));
      LOCKSTEP_LANES
      for (int i = 0; i < Width; ++i) take(i, i % 2 == 0 ? pairs.at[i / 2] : pairs.at[i / 2] >> 16U);
    }
  }

  template <int Width, class Give>
  LOCKSTEP_INLINE void store_run(void* base, int row, int col, Give value) const {
    if constexpr (Width == 1) {
      store(base, row, col, value(0));
    } else if (type == DType::f32) {
      Vector<float, Width> floats;
      LOCKSTEP_LANES
      for (int i = 0; i < Width; ++i) floats.at[i] = value(i);
      write_as(address(base, row, col), floats);
    } else {
      Vector<unsigned, Width / 2> pairs;
      LOCKSTEP_LANES
      for (int i = 0; i < Width; i += 2) pairs.at[i / 2] = bf16_pair(value(i), value(i + 1));
      write_as(address(base, row, col), pairs);
    }
  }

  LOCKSTEP_INLINE void zero(void* base) const {
    for (char *at = address(base, 0, 0), *end = address(base, rows, 0); at != end; ++at) *at = 0;
  }

  // For kernels that store single elements; store_pack() does this itself.
  LOCKSTEP_INLINE void zero_row_end(void* base, int row) const {
    for (int col = cols; col < pitch; ++col) store(base, row, col, 0);
  }

  // `col` is a multiple of kPack. A single column fills every lane, which broadcasts it.
  LOCKSTEP_INLINE Pack load_pack(void* base, int row, int col) const {
    if (pitch == 1) return splat(load(base, row));
    const char* at = address(base, row, col);

    if (type == DType::i32) return widen<int>(at);
    if (type == DType::u8) return widen<unsigned char>(at);
    Pack pack;
    load_run<kPack>(base, row, col, [&](int i, unsigned bits) { pack[i] = decode(bits); });
    return pack;
  }

  LOCKSTEP_INLINE void store_pack(void* base, int row, int col, const Pack& values) const {
    if (pitch == 1) return store(base, row, 0, values[0]);
    const Pack pack = masked(values, col, 0);
    char* at = address(base, row, col);

    if (type == DType::i32) return narrow<int>(at, pack);
    if (type == DType::u8) return narrow<unsigned char>(at, pack);
    store_run<kPack>(base, row, col, [&](int i) { return pack[i]; });
  }

  // `values` with `fill` in the lanes past the last column.
  LOCKSTEP_INLINE Pack masked(const Pack& values, int col, float fill) const {
    if (cols % kPack == 0) return values;
    return make_pack([&](int i) { return col + i < cols ? values[i] : fill; });
  }

 private:
  template <class T>
  LOCKSTEP_INLINE static Pack widen(const char* at) {
    const auto stored = read_as<Vector<T, kPack>>(at);
    return make_pack([&](int i) { return static_cast<float>(stored.at[i]); });
  }

  template <class T>
  LOCKSTEP_INLINE static void narrow(char* at, const Pack& pack) {
    Vector<T, kPack> stored;
    LOCKSTEP_LANES
    for (int i = 0; i < kPack; ++i) stored.at[i] = static_cast<T>(pack[i]);
    write_as(at, stored);
  }
};

// For a constant layout. These shed their branches once for each layout, the members at each use, which takes NVRTC
// long.
template <Layout Known>
LOCKSTEP_INLINE Pack load_pack(void* base, int row, int col) {
  constexpr Layout kLayout = Known;
  if constexpr (kLayout.pitch == 1) return splat(kLayout.load(base, row));
  return kLayout.load_pack(base, row, col);
}

template <Layout Known>
LOCKSTEP_INLINE void store_pack(void* base, int row, int col, const Pack& values) {
  constexpr Layout kLayout = Known;
  if constexpr (kLayout.pitch == 1) return kLayout.store(base, row, 0, values[0]);
  kLayout.store_pack(base, row, col, values);
}

// Where an item lies when a kernel has one item per pack of `layout`.
struct PackPlace {
  int row, col;

  LOCKSTEP_INLINE PackPlace(const Layout& layout, int item)
      : row(item / layout.packs()), col(item % layout.packs() * kPack) {}
};

}  // namespace lockstep

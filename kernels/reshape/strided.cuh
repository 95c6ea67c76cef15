// Copies along any axes. They move bits, so integers stay exact. Indices count elements without padding.
#pragma once

#include "kernels/math/layout.cuh"

namespace lockstep {

// The bits of a pack, gathered one by one: bits_at(column).
template <class BitsAt>
LOCKSTEP_INLINE void store_bits(const Layout& result, void* base, const PackPlace& at, BitsAt bits_at) {
  const auto lane = [&](int i) { return at.col + i < result.cols ? bits_at(at.col + i) : 0U; };
  char* first = result.address(base, at.row, at.col);
  LOCKSTEP_UNROLL
  for (int i = 0; i < kPack; ++i) {
    if (i == result.pitch) break;
    if (size_of(result.type) == 4) write_as(first + 4 * i, lane(i));
    if (size_of(result.type) == 2) write_as(first + 2 * i, static_cast<unsigned short>(lane(i)));
    if (size_of(result.type) == 1) write_as(first + i, static_cast<unsigned char>(lane(i)));
  }
}

// source -> result, of one type. The result is seen with axes of `size`, and one step along each moves the source's
// row and column. Permutations, slices and broadcasts are all such copies.
struct CopyStrided {
  static constexpr const char* kName = "CopyStrided";
  static constexpr const char* kHeader = "kernels/reshape/strided.cuh";
  static constexpr int kMostAxes = 8;
  struct Axis {
    int size, rows, cols;
  };
  Layout source, result;
  int first_row, first_col;
  int rank;
  Axis axes[kMostAxes];  // the innermost first; it is the result's columns

  constexpr int items() const { return result.rows * result.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(result, item);
    int row = first_row, col = first_col, rest = at.row;
    LOCKSTEP_UNROLL
    for (int axis = 1; axis < kMostAxes; ++axis) {
      if (axis >= rank) break;
      row += rest % axes[axis].size * axes[axis].rows;
      col += rest % axes[axis].size * axes[axis].cols;
      rest /= axes[axis].size;
    }
    store_bits(result, buffers.at[1], at,
               [&](int i) { return source.load_bits(buffers.at[0], row + i * axes[0].rows, col + i * axes[0].cols); });
  }
};

// source -> result, of one type, with the elements in the same order.
struct CopyInOrder {
  static constexpr const char* kName = "CopyInOrder";
  static constexpr const char* kHeader = "kernels/reshape/strided.cuh";
  Layout source, result;

  constexpr int items() const { return result.rows * result.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(result, item);
    store_bits(result, buffers.at[1], at, [&](int col) {
      const long long index = static_cast<long long>(at.row) * result.cols + col;
      return source.load_bits(buffers.at[0], static_cast<int>(index / source.cols),
                              static_cast<int>(index % source.cols));
    });
  }
};

// sources -> result, of one type. Each source fills a slice of the result along one axis; the rest becomes 0.
struct PlaceSlices {
  static constexpr const char* kName = "PlaceSlices";
  static constexpr const char* kHeader = "kernels/reshape/strided.cuh";
  struct Source {
    Layout layout;
    int begin, step, size;

    // The source's position along the axis for that of the result, or -1.
    constexpr int position(int along) const {
      return along >= begin && (along - begin) % step == 0 && (along - begin) / step < size ? (along - begin) / step
                                                                                            : -1;
    }
  };
  Layout result;
  int size;        // of the result along the axis
  int inner_rows;  // that one step along the axis spans; 0 if the axis is the columns
  int count;
  Source sources[2];

  constexpr int items() const { return result.rows * result.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(result, item);
    store_bits(result, buffers.at[count], at, [&](int col) {
      return bits_of(sources[0], buffers.at[0], at.row, col) |
             (count > 1 ? bits_of(sources[1], buffers.at[1], at.row, col) : 0U);
    });
  }

 private:
  LOCKSTEP_INLINE unsigned bits_of(const Source& source, void* base, int row, int col) const {
    const int inner = larger(inner_rows, 1);
    const int position = source.position(inner_rows == 0 ? col : row / inner % size);
    if (position < 0) return 0;
    if (inner_rows == 0) return source.layout.load_bits(base, row, position);
    return source.layout.load_bits(base, (row / inner / size * source.size + position) * inner + row % inner, col);
  }
};

}  // namespace lockstep

// Kernels that assemble a batch from examples in device memory.
#pragma once

#include "kernels/batch/cursor.cuh"
#include "kernels/math/layout.cuh"

namespace lockstep {

// cursor -> source row [slots, 1] (-1 for an empty slot), filled [slots, 1] (0 or 1)
struct Deal {
  static constexpr const char* kName = "Deal";
  static constexpr const char* kHeader = "kernels/batch/batch.cuh";
  static constexpr bool kIsRowWise = true;
  int slots;
  int stages;  // 0 when the whole set is resident, else the number of batches in the staging ring

  constexpr int items() const { return slots; }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int slot, const Team& /*team*/, const Buffers& buffers) const {
    const Cursor cursor = *buffers.as<Cursor>(0);
    const bool filled = cursor.is_filled(slot);
    int row = -1;
    if (filled) row = stages > 0 ? cursor.stage(stages) * slots + slot : cursor.example(slot);
    buffers.as<int>(1)[slot] = row;
    buffers.as<int>(2)[slot] = filled ? 1 : 0;
  }
};

// source [examples, elements], source row [slots, 1], lengths [slots, 1] -> batch
// Empty slots and steps past a sequence's length become 0, whatever the source holds there.
struct Gather {
  static constexpr const char* kName = "Gather";
  static constexpr const char* kHeader = "kernels/batch/batch.cuh";
  static constexpr bool kIsRowWise = true;
  Layout source, batch;
  int rows_per_example;
  int channels_first;  // the source holds [cols, rows] for each example
  int ragged;
  float scale;

  constexpr int items() const { return batch.rows * batch.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(batch, item);
    const int slot = at.row / rows_per_example;
    const int row = at.row % rows_per_example;
    const int example = buffers.as<int>(1)[slot];
    Pack values = splat(0);
    if (example >= 0 && (ragged == 0 || row < buffers.as<int>(2)[slot]))
      values = read(buffers.at[0], example, row, at.col);
    batch.store_pack(buffers.at[3], at.row, at.col, values);
  }

  LOCKSTEP_INLINE Pack read(void* values, int example, int row, int first_col) const {
    return make_pack([&](int i) {
      const int col = first_col + i;
      const int element = channels_first != 0 ? col * rows_per_example + row : row * batch.cols + col;
      return col < batch.cols ? scale * source.load(values, example, element) : 0;
    });
  }
};

// -> cursor, in place
struct Advance {
  static constexpr const char* kName = "Advance";
  static constexpr const char* kHeader = "kernels/batch/batch.cuh";
  int unused;

  static constexpr int items() { return 1; }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int /*item*/, const Team& /*team*/, const Buffers& buffers) const {
    buffers.as<Cursor>(0)->advance();
  }
};

}  // namespace lockstep

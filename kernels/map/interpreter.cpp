// The CPU's way through an expression: one instruction at a time over a tile of packs, so that choosing the
// instruction costs little and its loop vectorizes.
#include <algorithm>
#include <utility>
#include <vector>

#include "kernels/core/host_loop.hpp"
#include "kernels/map/map.hpp"

namespace lockstep {
namespace {

constexpr int kTilePacks = 128;

// Some whole rows, or a part of one.
struct Tile {
  int row, rows, col, packs;

  // Calls visit(index of the pack in the tile, row, column).
  template <class Visit>
  LOCKSTEP_INLINE void for_each(Visit visit) const {
    for (int r = 0; r < rows; ++r) {
      for (int p = 0; p < packs; ++p) visit(r * packs + p, row + r, col + p * kPack);
    }
  }
};

// Calls work(layout) with the type as a constant, which takes that choice out of the loops.
template <class Work>
LOCKSTEP_INLINE void with_known_type(Layout layout, Work work) {
  if (layout.type != DType::f32) return work(layout);
  layout.type = DType::f32;
  work(layout);
}

template <Opcode Code = Opcode::activate, int Variant = 0>
LOCKSTEP_INLINE void apply(const Instruction& now, const float* __restrict a, const float* __restrict b,
                           float* __restrict out, int count) {
  if constexpr (Code != Opcode::less && Variant == 0) {
    if (now.opcode != Code) return apply<static_cast<Opcode>(static_cast<int>(Code) + 1), 0>(now, a, b, out, count);
  }
  if constexpr (Code <= Opcode::slope && Variant + 1 < kActivationCount) {
    if (now.variant != Variant) return apply<Code, Variant + 1>(now, a, b, out, count);
  }
  for (int i = 0; i < count; ++i) out[i] = Expression::apply<Code, Variant>(a[i], b[i]);
}

// Returns the last register.
LOCKSTEP_HOST_LOOP const Pack* evaluate(const Expression& expression, const Tile& tile, const Buffers& buffers,
                                        Pack* registers) {
  for (int index = 0; index < expression.size; ++index) {
    const Instruction now = expression.code[index];
    Pack* out = registers + index * kTilePacks;
    if (now.opcode == Opcode::load) {
      const Operand operand = expression.operands[now.operand];
      void* base = buffers.at[now.operand];
      with_known_type(operand.layout, [&](const Layout& layout) {
        for (int r = 0; r < tile.rows; ++r) {
          const int source = expression.source_row(operand, tile.row + r);
          for (int p = 0; p < tile.packs; ++p)
            out[r * tile.packs + p] = layout.load_pack(base, source, tile.col + p * kPack);
        }
      });
    } else if (arity(now.opcode) == 0) {
      tile.for_each([&](int i, int row, int col) { out[i] = expression.generate(now, row, col, buffers); });
    } else {
      const auto lanes = [&](int which) { return reinterpret_cast<float*>(registers + which * kTilePacks); };
      apply(now, lanes(now.a), lanes(now.b), lanes(index), tile.rows * tile.packs * kPack);
    }
  }
  return registers + (expression.size - 1) * kTilePacks;
}

// Evaluates rows `first` up to `end`, and calls take(row, column, values) in order.
template <class Take>
LOCKSTEP_INLINE void traverse(const Expression& expression, int first, int end, const Call& call, Take take) {
  const int packs = expression.domain.packs();
  const int rows = std::max(kTilePacks / packs, 1);
  for (int row = first; row < end; row += rows) {
    for (int pack = 0; pack < packs; pack += kTilePacks) {
      const Tile tile{row, std::min(rows, end - row), pack * kPack, std::min(kTilePacks, packs - pack)};
      const Pack* values = evaluate(expression, tile, call.buffers, static_cast<Pack*>(call.scratch));
      tile.for_each([&](int i, int r, int c) { take(r, c, values[i]); });
    }
  }
}

LOCKSTEP_HOST_LOOP void interpret(const MapRoutine& map, const Call& call) {
  const Expression& expression = map.expression;
  const Layout domain = expression.domain;
  void* out = call.buffers.at[expression.operand_count];
  with_known_type(map.result, [&](const Layout& result) {
    if (map.traversal == Traversal::elements) {
      traverse(expression, 0, domain.rows, call,
               [&](int row, int col, const Pack& values) { result.store_pack(out, row, col, values); });
    } else if (map.traversal == Traversal::sum_columns) {
      Pack lanes{};
      traverse(expression, 0, domain.rows, call, [&](int row, int col, const Pack& values) {
        lanes = lanes + domain.masked(values, col, 0);
        if (col + kPack >= domain.cols) result.store(out, row, 0, sum_of(std::exchange(lanes, {})));
      });
    } else {
      const int run = ceil_div(domain.rows, result.rows);
      std::vector<Pack> sums(domain.packs());
      for (int part = 0; part < result.rows; ++part) {
        traverse(expression, part * run, std::min((part + 1) * run, domain.rows), call,
                 [&](int, int col, const Pack& values) { sums[col / kPack] = sums[col / kPack] + values; });
        for (int pack = 0; pack < domain.packs(); ++pack)
          result.store_pack(out, part, pack * kPack, std::exchange(sums[pack], {}));
      }
    }
  });
}

}  // namespace

Kernel prepare_interpreter(const MapRoutine& map) {
  return {[map](const Call& call) { interpret(map, call); }, sizeof(Pack) * kTilePacks * map.expression.size};
}

}  // namespace lockstep

// A short element-wise program. The CPU interprets it; on the GPU it is a constant and compiles to straight code.
#pragma once

#include "kernels/batch/cursor.cuh"
#include "kernels/math/activation.cuh"
#include "kernels/math/layout.cuh"

namespace lockstep {

enum class Opcode : int {
  // Sources, which read no register
  load,          // operand `operand`
  constant,      // `constant`
  step,          // the row's number within its example of `period` rows
  dropout_mask,  // 0 with probability `constant`, else 1 / (1 - constant); `operand` is the cursor
  // Functions of register a
  activate,
  slope,
  exp,
  log,
  softplus,
  // Functions of registers a and b
  add,
  subtract,
  multiply,
  divide,
  weigh,  // a * b, but 0 wherever a is 0, even if b is not finite
  less,
};

constexpr int arity(Opcode opcode) { return opcode < Opcode::activate ? 0 : opcode < Opcode::add ? 1 : 2; }

// Instruction i writes register i.
struct Instruction {
  Opcode opcode = Opcode::load;
  int a = 0, b = 0;
  int operand = -1;
  int variant = 0;  // the Activation, or which dropout of the model this is
  int period = 1;
  float constant = 0;

  bool operator==(const Instruction&) const = default;
};

// Row r of the result reads row (r / repeat) % layout.rows, which covers biases and per-example values.
struct Operand {
  Layout layout;
  int repeat;
};

struct Expression {
  static constexpr int kMostInstructions = 24;
  static constexpr int kMostOperands = 8;

  Layout domain;  // the rows and columns that it is evaluated at
  int size, operand_count;
  Instruction code[kMostInstructions];
  Operand operands[kMostOperands];

  template <class Team>
  LOCKSTEP_INLINE Pack evaluate(int row, int col, const Buffers& buffers) const {
    Pack registers[kMostInstructions];
    if constexpr (Team::kSpecialized) {
      return unrolled<Team, 0>(row, col, buffers, registers);
    } else {
      registers[0] = execute(code[0], row, col, buffers, registers);
      for (int i = 1; i < size; ++i) registers[i] = execute(code[i], row, col, buffers, registers);
      return registers[size - 1];
    }
  }

 private:
  template <class Team, int Index>
  LOCKSTEP_INLINE Pack unrolled(int row, int col, const Buffers& buffers, Pack* registers) const {
    constexpr Instruction kNow = Team::kBody.expression.code[Index];
    if constexpr (kNow.opcode == Opcode::load) {
      constexpr Operand kOperand = Team::kBody.expression.operands[kNow.operand];
      registers[Index] = load(kOperand, row, col, buffers.at[kNow.operand]);
    } else if constexpr (arity(kNow.opcode) == 0) {
      registers[Index] = generate(kNow, row, col, buffers);
    } else {
      registers[Index] = apply<kNow.opcode, kNow.variant>(registers[kNow.a], registers[kNow.b]);
    }
    if constexpr (Index + 1 < Team::kBody.expression.size) {
      return unrolled<Team, Index + 1>(row, col, buffers, registers);
    } else {
      return registers[Index];
    }
  }

  LOCKSTEP_INLINE Pack execute(const Instruction& now, int row, int col, const Buffers& buffers,
                               const Pack* registers) const {
    if (now.opcode == Opcode::load) return load(operands[now.operand], row, col, buffers.at[now.operand]);
    if (arity(now.opcode) == 0) return generate(now, row, col, buffers);
    return dispatch<Opcode::activate, 0>(now, registers[now.a], registers[now.b]);
  }

  // Turns the opcode and the activation into constants, so that the loop over lanes vectorizes.
  template <Opcode Code, int Variant>
  LOCKSTEP_INLINE static Pack dispatch(const Instruction& now, const Pack& a, const Pack& b) {
    if constexpr (Code != Opcode::less && Variant == 0) {
      if (now.opcode != Code) return dispatch<static_cast<Opcode>(static_cast<int>(Code) + 1), 0>(now, a, b);
    }
    if constexpr (Code <= Opcode::slope && Variant + 1 < kActivationCount) {
      if (now.variant != Variant) return dispatch<Code, Variant + 1>(now, a, b);
    }
    return apply<Code, Variant>(a, b);
  }

  template <Opcode Code, int Variant>
  LOCKSTEP_INLINE static Pack apply(const Pack& a, const Pack& b) {
    return make_pack([&](int i) -> float {
      if constexpr (Code == Opcode::activate) return activate(static_cast<Activation>(Variant), a[i]);
      if constexpr (Code == Opcode::slope) return slope(static_cast<Activation>(Variant), a[i]);
      if constexpr (Code == Opcode::exp) return expf(a[i]);
      if constexpr (Code == Opcode::log) return logf(a[i]);
      if constexpr (Code == Opcode::softplus) return softplus(a[i]);
      if constexpr (Code == Opcode::add) return a[i] + b[i];
      if constexpr (Code == Opcode::subtract) return a[i] - b[i];
      if constexpr (Code == Opcode::multiply) return a[i] * b[i];
      if constexpr (Code == Opcode::divide) return a[i] / b[i];
      if constexpr (Code == Opcode::weigh) return a[i] == 0 ? 0 : a[i] * b[i];
      if constexpr (Code == Opcode::less) return a[i] < b[i] ? 1 : 0;
    });
  }

  LOCKSTEP_INLINE Pack load(const Operand& operand, int row, int col, void* base) const {
    const int source = operand.layout.rows == domain.rows ? row : row / operand.repeat % operand.layout.rows;
    return operand.layout.load_pack(base, source, col);
  }

  LOCKSTEP_INLINE Pack generate(const Instruction& now, int row, int col, const Buffers& buffers) const {
    if (now.opcode == Opcode::constant) return splat(now.constant);
    if (now.opcode == Opcode::step) return splat(static_cast<float>(row % now.period));
    // 16 random bits per lane, from the step, the example's position in the global batch and the element.
    const Cursor& cursor = *buffers.as<Cursor>(now.operand);
    const RandomBits bits =
        random_bits(cursor.sharding.seed, RandomUse::dropout, cursor.step, now.variant,
                    cursor.position(row / now.period), row % now.period * domain.packs() + col / kPack);
    const auto threshold = static_cast<unsigned>(now.constant * 65536);
    const float kept = 1 / (1 - now.constant);
    return make_pack([&](int i) { return ((bits.word[i / 2] >> (i % 2 * 16U)) & 0xffffU) < threshold ? 0 : kept; });
  }
};

}  // namespace lockstep

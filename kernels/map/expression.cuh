// A short element-wise program. The CPU interprets it; on the GPU it is a constant and compiles to straight code.
#pragma once

#include "kernels/batch/cursor.cuh"
#include "kernels/math/activation.cuh"
#include "kernels/math/extremes.cuh"
#include "kernels/math/layout.cuh"

namespace lockstep {

enum class Opcode : int {
  // Sources, which read no register
  load,          // operand `operand`
  constant,      // `constant`
  step,          // the row's number within its example of `period` rows
  dropout_mask,  // 0 with probability `constant`, else 1 / (1 - constant); `operand` is the cursor
  sign,          // 1 or 0, from the bits that PackSigns left in `operand`
  // Functions of register a
  activate,
  slope,
  exp,
  log,
  softplus,
  abs,
  sqrt,
  rsqrt,
  sin,
  cos,
  erf,
  truncate,
  // Functions of registers a and b
  add,
  subtract,
  multiply,
  divide,
  weigh,  // a * b, but 0 wherever a is 0, even if b is not finite
  power,
  maximum,
  minimum,
  when,    // b where a is not 0, else 0
  unless,  // b where a is 0, else 0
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

  // For a GPU, where `Fixed::kBody.expression` is this expression.
  template <class Fixed>
  LOCKSTEP_INLINE Pack evaluate(int row, int col, const Buffers& buffers) const {
    Pack registers[Fixed::kBody.expression.size];
    return evaluate_from<Fixed, 0>(row, col, buffers, registers);
  }

  template <Opcode Code, int Variant>
  LOCKSTEP_INLINE static float apply(float a, [[maybe_unused]] float b) {
    if constexpr (Code == Opcode::activate) return activate(static_cast<Activation>(Variant), a);
    if constexpr (Code == Opcode::slope) return slope(static_cast<Activation>(Variant), a);
    if constexpr (Code == Opcode::exp) return exponential(a);
    if constexpr (Code == Opcode::log) return logf(a);
    if constexpr (Code == Opcode::softplus) return softplus(a);
    if constexpr (Code == Opcode::abs) return fabsf(a);
    if constexpr (Code == Opcode::sqrt) return sqrtf(a);
    if constexpr (Code == Opcode::rsqrt) return 1 / sqrtf(a);
    if constexpr (Code == Opcode::sin) return sinf(a);
    if constexpr (Code == Opcode::cos) return cosf(a);
    if constexpr (Code == Opcode::erf) return erff(a);
    if constexpr (Code == Opcode::truncate) return truncf(a);
    if constexpr (Code == Opcode::add) return a + b;
    if constexpr (Code == Opcode::subtract) return a - b;
    if constexpr (Code == Opcode::multiply) return a * b;
    if constexpr (Code == Opcode::divide) return a / b;
    if constexpr (Code == Opcode::weigh) return a == 0 ? 0 : a * b;
    if constexpr (Code == Opcode::power) return powf(a, b);
    if constexpr (Code == Opcode::maximum) return maximum_of(a, b);
    if constexpr (Code == Opcode::minimum) return minimum_of(a, b);
    if constexpr (Code == Opcode::when) return a != 0 ? b : 0;
    if constexpr (Code == Opcode::unless) return a == 0 ? b : 0;
    if constexpr (Code == Opcode::less) return a < b ? 1 : 0;
  }

  constexpr int source_row(const Operand& operand, int row) const {
    return operand.layout.rows == domain.rows ? row : row / operand.repeat % operand.layout.rows;
  }

  // The sources other than loads.
  LOCKSTEP_INLINE Pack generate(const Instruction& now, int row, int col, const Buffers& buffers) const {
    if (now.opcode == Opcode::constant) return splat(now.constant);
    if (now.opcode == Opcode::step) return splat(static_cast<float>(row % now.period));
    if (now.opcode == Opcode::sign) {
      const Layout bytes{DType::u8, domain.rows, domain.packs(), pitch_for(domain.packs())};
      const unsigned signs = bytes.load_bits(buffers.at[now.operand], row, col / kPack);
      return make_pack([&](int i) { return (signs >> i & 1U) != 0 ? 1.0F : 0.0F; });
    }
    // 16 random bits per lane, from the step, the example's position in the global batch and the element.
    const Cursor& cursor = *buffers.as<Cursor>(now.operand);
    const RandomBits bits =
        random_bits(cursor.sharding.seed, RandomUse::dropout, cursor.step, now.variant,
                    cursor.position(row / now.period), row % now.period * domain.packs() + col / kPack);
    const auto threshold = static_cast<unsigned>(now.constant * 65536);
    const float kept = 1 / (1 - now.constant);
    return make_pack([&](int i) { return ((bits.word[i / 2] >> (i % 2 * 16U)) & 0xffffU) < threshold ? 0 : kept; });
  }

 private:
  template <Opcode Code, int Variant, bool IsColumn>
  LOCKSTEP_INLINE static Pack apply_to_lanes(const Pack& a, const Pack& b) {
    if constexpr (IsColumn) return splat(apply<Code, Variant>(a[0], b[0]));
    return make_pack([&](int i) { return apply<Code, Variant>(a[i], b[i]); });
  }

  template <class Fixed, int Index>
  LOCKSTEP_INLINE Pack evaluate_from(int row, int col, const Buffers& buffers, Pack* registers) const {
    constexpr Instruction kNow = Fixed::kBody.expression.code[Index];
    if constexpr (kNow.opcode == Opcode::load) {
      constexpr Operand kOperand = Fixed::kBody.expression.operands[kNow.operand];
      registers[Index] = load_pack<kOperand.layout>(buffers.at[kNow.operand], source_row(kOperand, row), col);
    } else if constexpr (kNow.opcode == Opcode::constant) {
      registers[Index] = splat(kNow.constant);  // as generate() does, which takes longer to compile
    } else if constexpr (arity(kNow.opcode) == 0) {
      registers[Index] = generate(kNow, row, col, buffers);
    } else {
      constexpr bool kIsColumn = Fixed::kBody.expression.domain.cols == 1;
      registers[Index] = apply_to_lanes<kNow.opcode, kNow.variant, kIsColumn>(registers[kNow.a], registers[kNow.b]);
    }
    if constexpr (Index + 1 < Fixed::kBody.expression.size) {
      return evaluate_from<Fixed, Index + 1>(row, col, buffers, registers);
    } else {
      return registers[Index];
    }
  }
};

}  // namespace lockstep

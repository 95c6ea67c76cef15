// Element-wise work on values as they are stored. It never fuses, since an expression holds floats and skips roundings.
#pragma once

#include "kernels/map/expression.cuh"
#include "kernels/reshape/strided.cuh"

namespace lockstep {

enum class ExactOpcode : int {
  constant,
  column,
  // Of int32. They wrap around, and a division by 0 gives 0.
  add,
  subtract,
  multiply,
  floor_divide,
  remainder,
  maximum,
  minimum,
  // These give float32.
  less,
  equal,  // of any types
  // A condition of any type, then two int32
  where,
};

// operands -> result
struct ExactMap {
  static constexpr const char* kName = "ExactMap";
  static constexpr const char* kHeader = "kernels/map/exact.cuh";
  ExactOpcode opcode;
  Layout result;
  int constant, operand_count;
  Operand operands[3];

  constexpr int items() const { return result.rows * result.packs(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(result, item);
    store_bits(result, buffers.at[operand_count], at, [&](int col) {
      const auto load = [&](const Operand& operand, int index) {
        if (index >= operand_count) return 0U;
        const Layout& layout = operand.layout;
        return layout.load_bits(buffers.at[index], at.row / operand.repeat % layout.rows, layout.cols == 1 ? 0 : col);
      };
      return apply(col, load(operands[0], 0), load(operands[1], 1), load(operands[2], 2));
    });
  }

 private:
  LOCKSTEP_INLINE static double number(const Layout& layout, unsigned bits) {
    return layout.type == DType::i32 ? static_cast<double>(static_cast<int>(bits)) : layout.decode(bits);
  }

  LOCKSTEP_INLINE static unsigned truth(bool holds) { return __builtin_bit_cast(unsigned, holds ? 1.0F : 0.0F); }

  LOCKSTEP_INLINE static unsigned floor_quotient(long long a, long long b) {
    return b == 0 ? 0 : static_cast<unsigned>(a / b - (a % b != 0 && (a < 0) != (b < 0) ? 1 : 0));
  }

  LOCKSTEP_INLINE unsigned apply(int col, unsigned a, unsigned b, unsigned c) const {
    const auto left = static_cast<int>(a), right = static_cast<int>(b);
    switch (opcode) {
      case ExactOpcode::constant: return constant;
      case ExactOpcode::column: return col;
      case ExactOpcode::add: return a + b;
      case ExactOpcode::subtract: return a - b;
      case ExactOpcode::multiply: return a * b;
      case ExactOpcode::floor_divide: return floor_quotient(left, right);
      case ExactOpcode::remainder: return a - floor_quotient(left, right) * b;
      case ExactOpcode::maximum: return larger(left, right);
      case ExactOpcode::minimum: return smaller(left, right);
      case ExactOpcode::less: return truth(left < right);
      case ExactOpcode::equal: return truth(number(operands[0].layout, a) == number(operands[1].layout, b));
      case ExactOpcode::where: return number(operands[0].layout, a) != 0 ? b : c;
    }
    return 0;
  }
};

}  // namespace lockstep

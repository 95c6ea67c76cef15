#pragma once

#include <cstdint>

#include "kernels/core/routine.hpp"
#include "kernels/math/layout.cuh"

namespace lockstep {

// A row-major matrix in a product. Group g starts offset + g * group_stride elements into its buffer.
struct MatmulOperand {
  int pitch = 0;
  bool transposed = false;
  int64_t group_stride = 0;
  int64_t offset = 0;
};

// a, b, bias [n] (if any, in the output's type) -> c [m, n] = relu?(op(a) [m, k] x op(b) [k, n] + bias)
// Sums are float32. A grouped product has no bias and no ReLU; one with an offset into c is plain float32.
struct MatmulProblem {
  int m = 0, n = 0, k = 0;
  MatmulOperand a, b, c;
  DType input_type = DType::f32, output_type = DType::f32;
  int groups = 1;
  bool bias = false, relu = false;
  int multiprocessors = 0;  // that a GPU should plan for; 0 is all
  // GPUs only, after a bias. If it keeps what goes into the GELU, that is a second output, laid out like c.
  bool gelu = false, keeps_gelu_input = false;

  int output_buffer() const { return bias ? 3 : 2; }
  bool is_plain() const { return groups == 1 && !gelu && a.offset == 0 && b.offset == 0 && c.offset == 0; }
};

class MatmulRoutine : public Routine {
 public:
  explicit MatmulRoutine(const MatmulProblem& problem) : problem_(problem) {}
  std::string name() const override;
  OperandNames operand_names() const override;
  Kernel prepare(Device& device) const override { return device.prepare(problem_); }
  const MatmulProblem& problem() const { return problem_; }

 private:
  MatmulProblem problem_;
};

Kernel prepare_blas_matmul(const MatmulProblem& problem);

}  // namespace lockstep

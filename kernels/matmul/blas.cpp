#include <cblas.h>

#include "kernels/core/host_loop.hpp"
#include "kernels/math/activation.cuh"
#include "kernels/matmul/matmul.hpp"

namespace lockstep {
namespace {

// Elements from the first to the last that a product touches.
size_t span_of(const MatmulOperand& operand, int rows, int cols, int groups) {
  if (operand.transposed) std::swap(rows, cols);
  return operand.offset + static_cast<size_t>(groups - 1) * operand.group_stride +
         static_cast<size_t>(rows - 1) * operand.pitch + cols;
}

// BLAS has no bf16, so such operands pass through `scratch`.
const float* as_floats(const void* data, DType type, size_t count, float* scratch) {
  if (type == DType::f32) return static_cast<const float*>(data);
  for (size_t i = 0; i < count; ++i) scratch[i] = low_bf16(static_cast<const unsigned short*>(data)[i]);
  return scratch;
}

LOCKSTEP_HOST_LOOP void apply_epilogue(const MatmulProblem p, float* product, const Buffers& buffers) {
  const int cols = p.groups == 1 || p.c.group_stride != p.n ? p.n : p.groups * p.n;
  const int rows = p.m * (p.groups * p.n / cols);
  const Layout sums{DType::f32, rows, cols, p.c.pitch};
  const Layout output{p.output_type, rows, cols, p.c.pitch};
  for (int row = 0; row < rows; ++row) {
    for (int col = 0; col < cols; col += kPack) {
      Pack values = sums.load_pack(product, row, col);
      if (p.bias) values = values + output.load_pack(buffers.at[2], 0, col);
      if (p.relu) values = make_pack([&](int i) { return activate(Activation::relu, values[i]); });
      output.store_pack(buffers.at[p.output_buffer()], row, col, values);
    }
  }
}

}  // namespace

Kernel prepare_blas_matmul(const MatmulProblem& p) {
  const bool widens = p.input_type != DType::f32;
  const bool narrows = p.output_type != DType::f32;
  const size_t a_count = widens ? span_of(p.a, p.m, p.k, p.groups) : 0;
  const size_t b_count = widens ? span_of(p.b, p.k, p.n, p.groups) : 0;
  const size_t c_count = narrows ? span_of(p.c, p.m, p.n, p.groups) + kPack : 0;
  const auto run = [=](const Call& call) {
    auto* scratch = static_cast<float*>(call.scratch);
    const float* a = as_floats(call.buffers.at[0], p.input_type, a_count, scratch);
    const float* b = as_floats(call.buffers.at[1], p.input_type, b_count, scratch + a_count);
    float* c = narrows ? scratch + a_count + b_count : call.buffers.as<float>(p.output_buffer());
    for (ptrdiff_t g = 0; g < p.groups; ++g) {
      cblas_sgemm(CblasRowMajor, p.a.transposed ? CblasTrans : CblasNoTrans, p.b.transposed ? CblasTrans : CblasNoTrans,
                  p.m, p.n, p.k, 1, a + p.a.offset + g * p.a.group_stride, p.a.pitch,
                  b + p.b.offset + g * p.b.group_stride, p.b.pitch, 0, c + p.c.offset + g * p.c.group_stride,
                  p.c.pitch);
    }
    if (p.bias || p.relu || narrows) apply_epilogue(p, c, call.buffers);
  };
  return {run, (a_count + b_count + c_count) * sizeof(float)};
}

}  // namespace lockstep

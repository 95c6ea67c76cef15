// cuBLASLt is column-major, so it computes the transpose: c^T = op(b)^T x op(a)^T.
#include "kernels/matmul/cublas.hpp"

#include <numeric>

#include "kernels/core/turns.hpp"

namespace lockstep {
namespace {

constexpr size_t kMostWorkspace = size_t{32} << 20U;
// cuBLASLt takes at most 65,535. With a multiple of 256, each turn starts as well aligned as the first.
constexpr int kMostGroups = 255 * 256;

const char* status_text(cublasStatus_t status) { return cublasLtGetStatusString(status); }

using MatrixLayout = Owned<cublasLtMatrixLayout_t, cublasLtMatrixLayoutDestroy>;

struct Plan {
  Owned<cublasLtMatmulDesc_t, cublasLtMatmulDescDestroy> product;
  MatrixLayout a, b, c;
  cublasLtMatmulHeuristicResult_t choice{};

  template <class T>
  void set(cublasLtMatmulDescAttributes_t attribute, const T& value) {
    LOCKSTEP_CHECK(cublasLtMatmulDescSetAttribute(product.get(), attribute, &value, sizeof(T)));
  }
};

MatrixLayout describe(const MatmulOperand& operand, DType type, int rows, int cols, int groups) {
  if (operand.transposed) std::swap(rows, cols);
  MatrixLayout layout;
  LOCKSTEP_CHECK(cublasLtMatrixLayoutCreate(out(layout), type == DType::bf16 ? CUDA_R_16BF : CUDA_R_32F, cols, rows,
                                            operand.pitch));
  if (groups > 1) {
    const int64_t stride = operand.group_stride;
    LOCKSTEP_CHECK(
        cublasLtMatrixLayoutSetAttribute(layout.get(), CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, &groups, sizeof(groups)));
    LOCKSTEP_CHECK(cublasLtMatrixLayoutSetAttribute(layout.get(), CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, &stride,
                                                    sizeof(stride)));
  }
  return layout;
}

bool choose_algorithm(cublasLtHandle_t handle, const MatmulProblem& p, int rank, Plan& plan) {
  Owned<cublasLtMatmulPreference_t, cublasLtMatmulPreferenceDestroy> preference;
  LOCKSTEP_CHECK(cublasLtMatmulPreferenceCreate(out(preference)));
  const auto prefer = [&](cublasLtMatmulPreferenceAttributes_t attribute, auto value) {
    LOCKSTEP_CHECK(cublasLtMatmulPreferenceSetAttribute(preference.get(), attribute, &value, sizeof(value)));
  };
  const auto alignment = [](const MatmulOperand& operand, DType type) {
    return static_cast<uint32_t>(
        std::gcd(256, std::gcd(std::gcd(operand.pitch, operand.offset), operand.group_stride) % 256 * size_of(type)));
  };
  prefer(CUBLASLT_MATMUL_PREF_MAX_WORKSPACE_BYTES, kMostWorkspace);
  prefer(CUBLASLT_MATMUL_PREF_REDUCTION_SCHEME_MASK, uint32_t{CUBLASLT_REDUCTION_SCHEME_COMPUTE_TYPE});
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_A_BYTES, alignment(p.b, p.input_type));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_B_BYTES, alignment(p.a, p.input_type));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_C_BYTES, alignment(p.c, p.output_type));
  prefer(CUBLASLT_MATMUL_PREF_MIN_ALIGNMENT_D_BYTES, alignment(p.c, p.output_type));
  int found = 0;
  std::vector<cublasLtMatmulHeuristicResult_t> choices(rank + 1);
  LOCKSTEP_CHECK(cublasLtMatmulAlgoGetHeuristic(handle, plan.product.get(), plan.b.get(), plan.a.get(), plan.c.get(),
                                                plan.c.get(), preference.get(), rank + 1, choices.data(), &found));
  plan.choice = choices.back();
  return found > rank;
}

}  // namespace

Cublas::Cublas() { LOCKSTEP_CHECK(cublasLtCreate(out(handle_))); }

// The heuristic's first choice, which unlike a timed one is the same in every run.
Kernel Cublas::prepare(const MatmulProblem& p) const {
  const auto stride = [](const MatmulOperand& operand, DType type) {
    return kMostGroups * operand.group_stride * size_of(type);
  };
  const std::vector strides{stride(p.a, p.input_type), stride(p.b, p.input_type), stride(p.c, p.output_type)};
  return in_turns(p.groups, kMostGroups, strides, [&](int groups) {
    MatmulProblem part = p;
    part.groups = groups;
    const std::optional<Kernel> first = prepare(part, 0);
    if (!first) fail("cuBLASLt has no algorithm for {}", MatmulRoutine(p).name());
    return *first;
  });
}

std::optional<Kernel> Cublas::prepare(const MatmulProblem& p, int rank) const {
  auto plan = std::make_shared<Plan>();
  LOCKSTEP_CHECK(cublasLtMatmulDescCreate(out(plan->product), CUBLAS_COMPUTE_32F, CUDA_R_32F));
  plan->set(CUBLASLT_MATMUL_DESC_TRANSA, p.b.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  plan->set(CUBLASLT_MATMUL_DESC_TRANSB, p.a.transposed ? CUBLAS_OP_T : CUBLAS_OP_N);
  if (p.bias) plan->set(CUBLASLT_MATMUL_DESC_EPILOGUE, p.relu ? CUBLASLT_EPILOGUE_RELU_BIAS : CUBLASLT_EPILOGUE_BIAS);
  if (p.relu && !p.bias) plan->set(CUBLASLT_MATMUL_DESC_EPILOGUE, CUBLASLT_EPILOGUE_RELU);
  if (p.gelu)
    plan->set(CUBLASLT_MATMUL_DESC_EPILOGUE,
              p.keeps_gelu_input ? CUBLASLT_EPILOGUE_GELU_AUX_BIAS : CUBLASLT_EPILOGUE_GELU_BIAS);
  if (p.keeps_gelu_input) plan->set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_LD, int64_t{p.c.pitch});
  if (p.multiprocessors > 0) plan->set(CUBLASLT_MATMUL_DESC_SM_COUNT_TARGET, int32_t{p.multiprocessors});
  plan->a = describe(p.a, p.input_type, p.m, p.k, p.groups);
  plan->b = describe(p.b, p.input_type, p.k, p.n, p.groups);
  plan->c = describe(p.c, p.output_type, p.m, p.n, p.groups);
  if (!choose_algorithm(handle_.get(), p, rank, *plan)) return std::nullopt;

  const auto run = [handle = handle_.get(), plan, p](const Call& call) {
    if (p.bias) plan->set(CUBLASLT_MATMUL_DESC_BIAS_POINTER, call.buffers.at[2]);
    if (p.keeps_gelu_input) plan->set(CUBLASLT_MATMUL_DESC_EPILOGUE_AUX_POINTER, call.buffers.at[4]);
    const float one = 1;
    const float zero = 0;
    const auto start = [&](int buffer, const MatmulOperand& operand, DType type) {
      return call.buffers.as<char>(buffer) + operand.offset * size_of(type);
    };
    void* c = start(p.output_buffer(), p.c, p.output_type);
    LOCKSTEP_CHECK(cublasLtMatmul(handle, plan->product.get(), &one, start(1, p.b, p.input_type), plan->b.get(),
                                  start(0, p.a, p.input_type), plan->a.get(), &zero, c, plan->c.get(), c, plan->c.get(),
                                  &plan->choice.algo, call.scratch, plan->choice.workspaceSize,
                                  static_cast<cudaStream_t>(call.stream)));
  };
  return Kernel{run, plan->choice.workspaceSize};
}

}  // namespace lockstep

// cuDNN's fused attention. This is the only file that includes cudnn-frontend, which is slow to compile.
#include "kernels/attention/cudnn.hpp"

#include <cudnn_frontend.h>

#include "kernels/fallback/fallback.hpp"

namespace lockstep {
namespace {

namespace fe = cudnn_frontend;
using TensorPtr = std::shared_ptr<fe::graph::Tensor_attributes>;

using lockstep::status_text;
const char* status_text(cudnnStatus_t status) { return cudnnGetErrorString(status); }

void check(fe::error_t status) {
  if (status.is_bad()) fail("cuDNN's attention failed: {}", status.get_message());
}

// A cuDNN graph, and where each of its tensors lies in a call's buffers.
class Plan {
 public:
  Plan(cudnnHandle_t handle, const AttentionProblem& problem)
      : handle_(handle), shape_(problem.shape), is_backward_(problem.is_backward) {
    graph_.set_io_data_type(fe::DataType_t::BFLOAT16)
        .set_intermediate_data_type(fe::DataType_t::FLOAT)
        .set_compute_data_type(fe::DataType_t::FLOAT);
    is_backward_ ? describe_backward() : describe_forward();
    if (fe::error_t status = graph_.build(handle, {fe::HeurMode_t::A}); status.is_bad())
      throw KernelRefused("cuDNN refuses attention: " + status.get_message());
  }

  size_t workspace_bytes() const {
    int64_t bytes = 0;
    check(graph_.get_workspace_size(bytes));
    return bytes;
  }

  void run(const Call& call) const {
    auto* stream = static_cast<cudaStream_t>(call.stream);
    // cuDNN need not write the gradients of keys that are not seen.
    if (is_backward_ && shape_.causal == 0) {
      const Layout gradient = shape_.projected();
      const size_t bytes = size_t{1} * gradient.rows * gradient.pitch * size_of(gradient.type);
      LOCKSTEP_CHECK(cudaMemsetAsync(call.buffers.at[kProjectedGradient], 0, bytes, stream));
    }
    std::unordered_map<int64_t, void*> addresses;
    for (const Binding& binding : bindings_)
      addresses[binding.id] = call.buffers.as<char>(binding.buffer) + binding.offset;
    LOCKSTEP_CHECK(cudnnSetStream(handle_, stream));
    check(graph_.execute(handle_, addresses, call.scratch));
  }

 private:
  enum Buffer { kProjected, kSeen, kSteps, kMixed, kLogSums, kMixedGradient, kProjectedGradient };

  struct Binding {
    int64_t id, offset;
    Buffer buffer;
  };

  void describe_forward() {
    const auto [mixed, log_sums] =
        graph_.sdpa(heads(input(), kProjected, 0), heads(input(), kProjected, 1), heads(input(), kProjected, 2),
                    with_masks(fe::graph::SDPA_attributes().set_generate_stats(true)));
    heads(mixed, kMixed)->set_output(true);
    per_query(log_sums)->set_output(true);
  }

  // Its repeatable form keeps the scores' gradients in the workspace, where the other adds floats atomically.
  void describe_backward() {
    const auto gradients = graph_.sdpa_backward(
        heads(input(), kProjected, 0), heads(input(), kProjected, 1), heads(input(), kProjected, 2),
        heads(input(), kMixed), heads(input(), kMixedGradient), per_query(input()),
        with_masks(fe::graph::SDPA_backward_attributes().set_deterministic_algorithm(true)));
    for (int part = 0; part < 3; ++part) heads(gradients.at(part), kProjectedGradient, part)->set_output(true);
  }

  template <class Attributes>
  Attributes with_masks(Attributes attributes) {
    attributes.set_attn_scale(shape_.scale()).set_causal_mask(shape_.causal != 0);
    // Without lengths, some versions would make their own for a partial tile, with a copy that cannot be captured.
    if (shape_.causal == 0 || shape_.steps % 128 != 0)
      attributes.set_padding_mask(true).set_seq_len_q(per_example(kSteps)).set_seq_len_kv(per_example(kSeen));
    return attributes;
  }

  TensorPtr input() { return graph_.tensor(fe::graph::Tensor_attributes()); }

  // [batch, heads, steps, head size], from the `part`-th third of a projected row or from a mixed row
  TensorPtr heads(const TensorPtr& tensor, Buffer buffer, int part = 0) {
    const bool is_projected = buffer == kProjected || buffer == kProjectedGradient;
    const int64_t pitch = (is_projected ? shape_.projected() : shape_.mixed()).pitch;
    tensor->set_dim({shape_.batch, shape_.heads, shape_.steps, shape_.head_size})
        .set_stride({shape_.steps * pitch, shape_.head_size, pitch, 1});
    return bind(tensor, buffer, int64_t{part} * shape_.width() * size_of(shape_.type));
  }

  TensorPtr per_query(const TensorPtr& tensor) {
    tensor->set_data_type(fe::DataType_t::FLOAT)
        .set_dim({shape_.batch, shape_.heads, shape_.steps, 1})
        .set_stride({int64_t{shape_.heads} * shape_.steps, shape_.steps, 1, 1});
    return bind(tensor, kLogSums);
  }

  TensorPtr per_example(Buffer buffer) {
    const TensorPtr tensor = input();
    tensor->set_data_type(fe::DataType_t::INT32).set_dim({shape_.batch, 1, 1, 1}).set_stride({1, 1, 1, 1});
    return bind(tensor, buffer);
  }

  TensorPtr bind(const TensorPtr& tensor, Buffer buffer, int64_t offset = 0) {
    bindings_.push_back({std::ssize(bindings_) + 1, offset, buffer});
    tensor->set_uid(bindings_.back().id);
    return tensor;
  }

  cudnnHandle_t handle_;
  AttentionShape shape_;
  bool is_backward_;
  fe::graph::Graph graph_;
  std::vector<Binding> bindings_;
};

}  // namespace

CudnnAttention::CudnnAttention() { LOCKSTEP_CHECK(cudnnCreate(out(handle_))); }

Kernel CudnnAttention::prepare(const AttentionProblem& problem) {
  const AttentionShape& shape = problem.shape;
  Kernel& kernel =
      prepared_[{shape.batch, shape.steps, shape.heads, shape.head_size, shape.causal, problem.is_backward ? 1 : 0}];
  if (kernel.run) return kernel;
  const auto plan = std::make_shared<Plan>(handle_.get(), problem);
  return kernel = {[plan](const Call& call) { plan->run(call); }, plan->workspace_bytes()};
}

}  // namespace lockstep

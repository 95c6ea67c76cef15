// Convolution through cuDNN's graph API.
#include "kernels/convolution/cudnn.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "kernels/fallback/fallback.hpp"

namespace lockstep {
namespace {

constexpr int64_t kMostWorkspace = int64_t{1} << 30U;
constexpr size_t kMostEngines = 8;

const char* status_text(cudnnStatus_t status) { return cudnnGetErrorString(status); }

void expect_accepted(cudnnStatus_t status) {
  if (status != CUDNN_STATUS_SUCCESS)
    throw KernelRefused(fmt::format("cuDNN refuses a convolution: {}", status_text(status)));
}

// Keeps alive the descriptors that it refers to.
class Descriptor {
 public:
  explicit Descriptor(cudnnBackendDescriptorType_t type) {
    Owned<cudnnBackendDescriptor_t, cudnnBackendDestroyDescriptor> created;
    LOCKSTEP_CHECK(cudnnBackendCreateDescriptor(type, out(created)));
    handle_ = std::move(created);
  }

  cudnnBackendDescriptor_t get() const { return handle_.get(); }

  template <class T>
  Descriptor& set(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, std::initializer_list<T> values) {
    LOCKSTEP_CHECK(cudnnBackendSetAttribute(get(), name, type, std::ssize(values), std::data(values)));
    return *this;
  }

  Descriptor& set(cudnnBackendAttributeName_t name, std::initializer_list<int64_t> values) {
    return set(name, CUDNN_TYPE_INT64, values);
  }

  Descriptor& link(cudnnBackendAttributeName_t name, const Descriptor& other) {
    parts_.push_back(other);
    return set(name, CUDNN_TYPE_BACKEND_DESCRIPTOR, {other.get()});
  }

  Descriptor& finalize() {
    expect_accepted(cudnnBackendFinalize(get()));
    return *this;
  }

  // Fills `values` and returns how many there are.
  int64_t read(cudnnBackendAttributeName_t name, cudnnBackendAttributeType_t type, int64_t room, void* values) const {
    int64_t count = 0;
    expect_accepted(cudnnBackendGetAttribute(get(), name, type, room, &count, values));
    return count;
  }

 private:
  std::shared_ptr<std::remove_pointer_t<cudnnBackendDescriptor_t>> handle_;
  std::vector<Descriptor> parts_;
};

// A tensor's id is its ConvolutionResult.
Descriptor channels_last(ConvolutionResult id, DType type, int64_t count, int64_t channels, int64_t height,
                         int64_t width) {
  return Descriptor(CUDNN_BACKEND_TENSOR_DESCRIPTOR)
      .set(CUDNN_ATTR_TENSOR_DATA_TYPE, CUDNN_TYPE_DATA_TYPE,
           {type == DType::bf16 ? CUDNN_DATA_BFLOAT16 : CUDNN_DATA_FLOAT})
      .set(CUDNN_ATTR_TENSOR_DIMENSIONS, {count, channels, height, width})
      .set(CUDNN_ATTR_TENSOR_STRIDES, {height * width * channels, 1, width * channels, channels})
      .set(CUDNN_ATTR_TENSOR_UNIQUE_ID, {static_cast<int64_t>(id)})
      .set(CUDNN_ATTR_TENSOR_BYTE_ALIGNMENT, {16})
      .finalize();
}

struct PassAttributes {
  cudnnBackendDescriptorType_t operation;
  cudnnBackendAttributeName_t image, filter, output, convolution, alpha, beta;
};

// In the order of ConvolutionResult.
constexpr std::array<PassAttributes, 3> kPasses = {{
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_DATA_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DX,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_W, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_DATA_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_BACKWARD_FILTER_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DW, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_DY,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_BWD_FILTER_BETA},
    {CUDNN_BACKEND_OPERATION_CONVOLUTION_FORWARD_DESCRIPTOR, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_X,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_W, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_Y,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_CONV_DESC, CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_ALPHA,
     CUDNN_ATTR_OPERATION_CONVOLUTION_FORWARD_BETA},
}};

Descriptor describe(cudnnHandle_t handle, const ConvolutionProblem& p) {
  const auto& [h, w] = p.window;
  const Descriptor convolution =
      Descriptor(CUDNN_BACKEND_CONVOLUTION_DESCRIPTOR)
          .set(CUDNN_ATTR_CONVOLUTION_COMP_TYPE, CUDNN_TYPE_DATA_TYPE, {CUDNN_DATA_FLOAT})
          .set(CUDNN_ATTR_CONVOLUTION_CONV_MODE, CUDNN_TYPE_CONVOLUTION_MODE, {CUDNN_CROSS_CORRELATION})
          .set(CUDNN_ATTR_CONVOLUTION_SPATIAL_DIMS, {2})
          .set(CUDNN_ATTR_CONVOLUTION_PRE_PADDINGS, {h.padding, w.padding})
          .set(CUDNN_ATTR_CONVOLUTION_POST_PADDINGS, {h.padding, w.padding})
          .set(CUDNN_ATTR_CONVOLUTION_DILATIONS, {h.dilation, w.dilation})
          .set(CUDNN_ATTR_CONVOLUTION_FILTER_STRIDES, {h.stride, w.stride})
          .finalize();
  const PassAttributes& pass = kPasses.at(static_cast<size_t>(p.result));
  using enum ConvolutionResult;
  const Descriptor operation =
      Descriptor(pass.operation)
          .link(pass.image, channels_last(image, p.type, p.batch, p.channels, h.input, w.input))
          .link(pass.filter, channels_last(filter, p.type, p.filters, p.channels / p.groups, h.kernel, w.kernel))
          .link(pass.output, channels_last(output, p.type, p.batch, p.filters, h.output(), w.output()))
          .link(pass.convolution, convolution)
          .set(pass.alpha, CUDNN_TYPE_FLOAT, {1.0F})
          .set(pass.beta, CUDNN_TYPE_FLOAT, {0.0F})
          .finalize();
  return Descriptor(CUDNN_BACKEND_OPERATIONGRAPH_DESCRIPTOR)
      .link(CUDNN_ATTR_OPERATIONGRAPH_OPS, operation)
      .set(CUDNN_ATTR_OPERATIONGRAPH_HANDLE, CUDNN_TYPE_HANDLE, {handle})
      .finalize();
}

// Engine configurations, the most promising first.
std::vector<Descriptor> suggestions(const Descriptor& graph, cudnnBackendHeurMode_t mode) {
  const Descriptor heuristic = Descriptor(CUDNN_BACKEND_ENGINEHEUR_DESCRIPTOR)
                                   .link(CUDNN_ATTR_ENGINEHEUR_OPERATION_GRAPH, graph)
                                   .set(CUDNN_ATTR_ENGINEHEUR_MODE, CUDNN_TYPE_HEUR_MODE, {mode})
                                   .finalize();
  const int64_t most = heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, 0, nullptr);
  std::vector<Descriptor> configurations;
  std::vector<cudnnBackendDescriptor_t> handles(most);
  for (auto& handle : handles) handle = configurations.emplace_back(CUDNN_BACKEND_ENGINECFG_DESCRIPTOR).get();
  if (most == 0) return configurations;
  const int64_t count =
      heuristic.read(CUDNN_ATTR_ENGINEHEUR_RESULTS, CUDNN_TYPE_BACKEND_DESCRIPTOR, most, handles.data());
  configurations.erase(configurations.begin() + std::min(count, most), configurations.end());
  return configurations;
}

// Results must repeat, sums must stay float32, and fp32 must not mean TF32.
bool is_exact(const Descriptor& configuration, DType type) {
  const Descriptor engine(CUDNN_BACKEND_ENGINE_DESCRIPTOR);
  cudnnBackendDescriptor_t handle = engine.get();
  configuration.read(CUDNN_ATTR_ENGINECFG_ENGINE, CUDNN_TYPE_BACKEND_DESCRIPTOR, 1, &handle);
  std::array<cudnnBackendNumericalNote_t, CUDNN_NUMERICAL_NOTE_TYPE_COUNT> notes{};
  const int64_t count =
      engine.read(CUDNN_ATTR_ENGINE_NUMERICAL_NOTE, CUDNN_TYPE_NUMERICAL_NOTE, notes.size(), notes.data());
  return std::none_of(notes.begin(), notes.begin() + count, [&](cudnnBackendNumericalNote_t note) {
    return note == CUDNN_NUMERICAL_NOTE_NONDETERMINISTIC || note == CUDNN_NUMERICAL_NOTE_DOWN_CONVERT_INPUTS ||
           note == CUDNN_NUMERICAL_NOTE_REDUCED_PRECISION_REDUCTION ||
           (note == CUDNN_NUMERICAL_NOTE_TENSOR_CORE && type == DType::f32);
  });
}

Kernel as_kernel(cudnnHandle_t handle, const Descriptor& plan, ConvolutionResult result, size_t workspace) {
  const auto run = [=](const Call& call) {
    const auto last = static_cast<int64_t>(result);
    const Descriptor buffers =
        Descriptor(CUDNN_BACKEND_VARIANT_PACK_DESCRIPTOR)
            .set(CUDNN_ATTR_VARIANT_PACK_UNIQUE_IDS, {last == 0 ? 1 : 0, last == 2 ? 1 : 2, last})
            .set(CUDNN_ATTR_VARIANT_PACK_DATA_POINTERS, CUDNN_TYPE_VOID_PTR,
                 {call.buffers.at[0], call.buffers.at[1], call.buffers.at[2]})
            .set(CUDNN_ATTR_VARIANT_PACK_WORKSPACE, CUDNN_TYPE_VOID_PTR, {call.scratch})
            .finalize();
    LOCKSTEP_CHECK(cudnnSetStream(handle, static_cast<cudaStream_t>(call.stream)));
    const cudnnStatus_t status = cudnnBackendExecute(handle, plan.get(), buffers.get());
    if (CUDNN_STATUS_CATEGORY(status) == CUDNN_STATUS_NOT_SUPPORTED) expect_accepted(status);
    if (status != CUDNN_STATUS_SUCCESS) fail("cuDNN's convolution failed: {}", status_text(status));
  };
  return {run, workspace};
}

std::optional<Kernel> plan_engine(cudnnHandle_t handle, const Descriptor& configuration, ConvolutionResult result) {
  Descriptor plan(CUDNN_BACKEND_EXECUTION_PLAN_DESCRIPTOR);
  plan.set(CUDNN_ATTR_EXECUTION_PLAN_HANDLE, CUDNN_TYPE_HANDLE, {handle})
      .link(CUDNN_ATTR_EXECUTION_PLAN_ENGINE_CONFIG, configuration);
  if (cudnnBackendFinalize(plan.get()) != CUDNN_STATUS_SUCCESS) return std::nullopt;  // it declines these shapes
  int64_t workspace = 0;
  plan.read(CUDNN_ATTR_EXECUTION_PLAN_WORKSPACE_SIZE, CUDNN_TYPE_INT64, 1, &workspace);
  if (workspace > kMostWorkspace) return std::nullopt;
  return as_kernel(handle, plan, result, workspace);
}

}  // namespace

Cudnn::Cudnn() { LOCKSTEP_CHECK(cudnnCreate(out(handle_))); }

std::vector<std::function<std::optional<Kernel>()>> Cudnn::engines(const ConvolutionProblem& problem) const {
  const Descriptor graph = describe(handle_.get(), problem);
  const auto exact = [graph, type = problem.type](cudnnBackendHeurMode_t mode) {
    std::vector<Descriptor> configurations = suggestions(graph, mode);
    std::erase_if(configurations, [&](const Descriptor& configuration) { return !is_exact(configuration, type); });
    return configurations;
  };
  const auto plan = [handle = handle_.get(), graph, result = problem.result](const Descriptor& configuration) {
    return plan_engine(handle, configuration, result);
  };
  std::vector<std::function<std::optional<Kernel>()>> makers;
  const std::vector<Descriptor> suggested = exact(CUDNN_HEUR_MODE_A);
  const size_t count = std::min(suggested.size(), kMostEngines);
  makers.reserve(count + 1);
  for (size_t index = 0; index < count; ++index) makers.emplace_back([=, one = suggested[index]] { return plan(one); });
  // The last resort: the first of all the others that accepts.
  makers.emplace_back([=]() -> std::optional<Kernel> {
    std::vector rest(suggested.begin() + static_cast<ptrdiff_t>(count), suggested.end());
    std::ranges::copy(exact(CUDNN_HEUR_MODE_FALLBACK), std::back_inserter(rest));
    for (const Descriptor& configuration : rest) {
      if (auto kernel = plan(configuration)) return kernel;
    }
    return std::nullopt;
  });
  return makers;
}

}  // namespace lockstep

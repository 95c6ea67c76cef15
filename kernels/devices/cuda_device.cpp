#include <cudnn.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <optional>
#include <thread>

#include "kernels/attention/cudnn.hpp"
#include "kernels/convolution/candidates.hpp"
#include "kernels/convolution/unfolded.hpp"
#include "kernels/core/cards.hpp"
#include "kernels/core/device.hpp"
#include "kernels/core/spec.hpp"
#include "kernels/cuda/check.hpp"
#include "kernels/cuda/modules.hpp"
#include "kernels/fallback/fallback.hpp"
#include "kernels/matmul/cublas.hpp"

namespace lockstep {
namespace {

cudaDeviceProp properties_of(int index) {
  cudaDeviceProp properties{};
  LOCKSTEP_CHECK(cudaGetDeviceProperties(&properties, index));
  return properties;
}

class CudaEvent : public Event {
 public:
  explicit CudaEvent(bool is_timed) : timed(is_timed) {
    LOCKSTEP_CHECK(cudaGetDevice(&device));
    LOCKSTEP_CHECK(cudaEventCreateWithFlags(out(handle), timed ? cudaEventDefault : cudaEventDisableTiming));
  }

  bool wait_for(std::chrono::microseconds patience) override {
    LOCKSTEP_CHECK(cudaSetDevice(device));  // or the loader's thread would start a context on GPU 0
    const auto start = std::chrono::steady_clock::now();
    while (true) {
      const cudaError_t status = cudaEventQuery(handle.get());
      if (status == cudaSuccess) return true;
      if (status != cudaErrorNotReady) fail("the GPU failed: {}", status_text(status));
      const auto waited = std::chrono::steady_clock::now() - start;
      if (waited >= patience) return false;
      // Short waits spin; long ones leave the core to the loader and to NCCL's threads.
      std::this_thread::sleep_for(waited / 16 > std::chrono::microseconds(20)
                                      ? std::min<std::chrono::nanoseconds>(waited / 16, std::chrono::microseconds(200))
                                      : std::chrono::nanoseconds(0));
    }
  }

  double milliseconds_since(const Event& earlier) const override {
    float elapsed = 0;
    LOCKSTEP_CHECK(cudaEventElapsedTime(&elapsed, static_cast<const CudaEvent&>(earlier).handle.get(), handle.get()));
    return elapsed;
  }

  Owned<cudaEvent_t, cudaEventDestroy> handle;
  bool timed;
  int device = 0;
};

class CudaStream : public Stream {
 public:
  // Communication goes first, then the compute lane, then work that can wait.
  explicit CudaStream(Lane lane) {
    int lowest = 0;
    int highest = 0;
    LOCKSTEP_CHECK(cudaDeviceGetStreamPriorityRange(&lowest, &highest));
    const int priority = lane == Lane::communication ? highest : lane <= Lane::branch ? (lowest + highest) / 2 : lowest;
    LOCKSTEP_CHECK(cudaStreamCreateWithPriority(out(handle_), cudaStreamNonBlocking, priority));
  }

  cudaStream_t get() const { return handle_.get(); }

  void launch(const Kernel& kernel, Call call) override {
    call.stream = get();
    kernel.run(call);
  }

  void copy(void* to, const void* from, size_t bytes) override {
    LOCKSTEP_CHECK(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, get()));
  }

  void zero(void* to, size_t bytes) override { LOCKSTEP_CHECK(cudaMemsetAsync(to, 0, bytes, get())); }

  // In a graph, a plain event is only an edge; a timed one must be a node to have a time.
  void record(Event& event) override {
    const auto& recorded = static_cast<CudaEvent&>(event);
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    if (recorded.timed) LOCKSTEP_CHECK(cudaStreamIsCapturing(get(), &status));
    const unsigned flags = status == cudaStreamCaptureStatusActive ? cudaEventRecordExternal : cudaEventRecordDefault;
    LOCKSTEP_CHECK(cudaEventRecordWithFlags(recorded.handle.get(), get(), flags));
  }

  void wait(const Event& event) override {
    LOCKSTEP_CHECK(cudaStreamWaitEvent(get(), static_cast<const CudaEvent&>(event).handle.get()));
  }

 private:
  Owned<cudaStream_t, cudaStreamDestroy> handle_;
};

class CudaDevice : public Device {
 public:
  CudaDevice(const Card& card, int real_capability)
      : name_(card.name), traits_(card.traits), modules_(traits_, target_for(traits_.capability, real_capability)) {
    for (int lane = 0; lane < kLaneCount; ++lane) streams_.emplace_back(static_cast<Lane>(lane));
  }

  DeviceKind kind() const override { return DeviceKind::cuda; }
  std::string name() const override { return name_; }
  GpuTraits gpu() const override { return traits_; }

  size_t free_bytes() const override {
    size_t free = 0;
    size_t total = 0;
    LOCKSTEP_CHECK(cudaMemGetInfo(&free, &total));
    return free;
  }

  Memory allocate(size_t bytes, MemoryKind kind) override {
    bytes = std::max<size_t>(bytes, 1);
    const bool on_host = kind == MemoryKind::host;
    void* start = nullptr;
    const cudaError_t status = on_host ? cudaHostAlloc(&start, bytes, cudaHostAllocMapped) : cudaMalloc(&start, bytes);
    if (status != cudaSuccess) {
      if (cudaGetLastError() != cudaErrorMemoryAllocation) fail("cannot allocate memory: {}", status_text(status));
      refuse("too little {} memory for another {}; lower train.batch or set train.micro_batch",
             on_host ? "pinned" : "GPU", bytes_to_text(bytes));
    }
    if (on_host) return {static_cast<std::byte*>(std::memset(start, 0, bytes)), Destroyer<cudaFreeHost>{}};
    Memory memory(static_cast<std::byte*>(start), Destroyer<cudaFree>{});
    compute().zero(start, bytes);
    finish();
    return memory;
  }

  Stream& stream(Lane lane) override { return streams_[static_cast<size_t>(lane)]; }
  std::unique_ptr<Event> make_event(bool timed) override { return std::make_unique<CudaEvent>(timed); }

  std::function<void()> capture(std::function<void()> enqueue) override {
    cudaStream_t origin = compute().get();
    LOCKSTEP_CHECK(cudaStreamBeginCapture(origin, cudaStreamCaptureModeRelaxed));
    enqueue();
    Owned<cudaGraph_t, cudaGraphDestroy> graph;
    LOCKSTEP_CHECK(cudaStreamEndCapture(origin, out(graph)));
    auto runnable = std::make_shared<Owned<cudaGraphExec_t, cudaGraphExecDestroy>>();
    LOCKSTEP_CHECK(cudaGraphInstantiate(out(*runnable), graph.get(), cudaGraphInstantiateFlagUseNodePriority));
    return [runnable, origin] { LOCKSTEP_CHECK(cudaGraphLaunch(runnable->get(), origin)); };
  }

  Kernel prepare(const MatmulProblem& problem) override { return cublas_.prepare(problem); }
  Kernel prepare(const KernelSource& source) override { return modules_.prepare(source); }

  Kernel prepare(const ConvolutionProblem& problem) override {
    if (!cudnn_) cudnn_.emplace();  // slow to start, so only for models that need it
    const auto candidates = [&] { return candidates_for(problem, *cudnn_, cublas_); };
    return with_fallback(
        *this, [&] { return tuner_.prepare(tuning_name(problem, name_), candidates); },
        [this, problem] { return prepare_unfolded(*this, problem); });
  }

  Kernel prepare(const AttentionProblem& problem) override {
    if (!attention_) attention_.emplace();
    return attention_->prepare(problem);
  }

  Tuning tune(const Tuning& given) override { return tuner_.tune(*this, given); }

 private:
  CudaStream& compute() { return streams_[static_cast<size_t>(Lane::compute)]; }

  std::string name_;
  GpuTraits traits_;
  std::vector<CudaStream> streams_;
  Cublas cublas_;
  std::optional<Cudnn> cudnn_;
  Tuner tuner_;
  Modules modules_;
  std::optional<CudnnAttention> attention_;
};

}  // namespace

int cuda_device_count() {
  int count = 0;
  const cudaError_t status = cudaGetDeviceCount(&count);
  if (status == cudaSuccess) return count;
  int driver = 0;
  LOCKSTEP_CHECK(cudaDriverGetVersion(&driver));
  if (driver == 0 || status == cudaErrorNoDevice || status == cudaErrorStubLibrary) return 0;
  refuse("the NVIDIA driver cannot be used: {}; mend it or pass --device cpu", status_text(status));
}

std::string cuda_device_uuid(int index) {
  const cudaUUID_t uuid = properties_of(index).uuid;
  return {std::begin(uuid.bytes), std::end(uuid.bytes)};
}

std::string cuda_device_pci_address(int index) {
  const cudaDeviceProp properties = properties_of(index);
  return fmt::format("{:04x}:{:02x}:{:02x}.0", properties.pciDomainID, properties.pciBusID, properties.pciDeviceID);
}

std::string cuda_versions() {
  const auto dotted = [](int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); };
  int driver = 0;
  LOCKSTEP_CHECK(cudaDriverGetVersion(&driver));
  return fmt::format("CUDA {} ({}), cuDNN {}.{}", dotted(CUDART_VERSION),
                     driver == 0 ? "no driver" : "driver for " + dotted(driver), cudnnGetVersion() / 10000,
                     cudnnGetVersion() / 100 % 100);
}

std::unique_ptr<Device> make_cuda_device(int index) {
  const cudaDeviceProp properties = properties_of(index);
  if (properties.major < 8) refuse("{} is older than compute capability 8.0; pass --device cpu", properties.name);
  const GpuTraits real{10 * properties.major + properties.minor, properties.multiProcessorCount};
  const Card card = card_to_plan_for({properties.name, real});
  const cudaError_t status = cudaSetDevice(index);
  if (status == cudaErrorMemoryAllocation)
    refuse("too little GPU memory to start: other programs have filled GPU {}", index);
  if (status != cudaSuccess) fail("cannot use GPU {}: {}", index, status_text(status));
  return std::make_unique<CudaDevice>(card, real.capability);
}

}  // namespace lockstep

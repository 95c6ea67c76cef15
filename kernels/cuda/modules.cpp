#include "kernels/cuda/modules.hpp"

#include <algorithm>
#include <array>

#include "kernels/cuda/check.hpp"
#include "kernels/cuda/tensor_map.hpp"
#include "kernels/fallback/fallback.hpp"

namespace lockstep {

struct Modules::Module {
  KernelSource source;
  std::string code;
  std::shared_future<void> compiled;
  Owned<cudaLibrary_t, cudaLibraryUnload> library;
  cudaKernel_t entry = nullptr;
  GpuTraits gpu;
  bool is_ready = false;

  void load() {
    if (is_ready) return;
    if (entry == nullptr) {
      compiled.get();
      LOCKSTEP_CHECK(cudaLibraryLoadData(out(library), code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
      LOCKSTEP_CHECK(cudaLibraryGetKernel(&entry, library.get(), entry_name(source).c_str()));
    }
    if (source.shared_bytes > 0) require(gets_shared_memory(), source.shared_bytes, "bytes of shared memory");
    if (source.cluster_blocks > 1) require(gets_cluster(), source.cluster_blocks, "blocks in a cluster");
    if (source.cooperative) require(is_resident(), source.blocks, "blocks at once");
    is_ready = true;
  }

  void require(bool is_granted, int count, const char* what) const {
    if (is_granted) return;
    const cudaError_t status = cudaGetLastError();  // which this also clears
    throw KernelRefused(fmt::format("the GPU cannot launch {} with {} {}{}", source.name, count, what,
                                    status == cudaSuccess ? "" : fmt::format(": {}", status_text(status))));
  }

  // A GPU that poses as another would grant more than that one.
  bool gets_shared_memory() const {
    cudaFuncAttributes attributes{};
    LOCKSTEP_CHECK(cudaFuncGetAttributes(&attributes, entry));
    return static_cast<int>(attributes.sharedSizeBytes) + source.shared_bytes <= gpu.shared_bytes() &&
           cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize, source.shared_bytes) == cudaSuccess;
  }

  bool gets_cluster() const {
    cudaLaunchAttribute attribute{};
    const cudaLaunchConfig_t configuration = configure(attribute);
    int clusters = 0;
    return cudaFuncSetAttribute(entry, cudaFuncAttributeNonPortableClusterSizeAllowed, 1) == cudaSuccess &&
           cudaOccupancyMaxActiveClusters(&clusters, entry, &configuration) == cudaSuccess && clusters > 0;
  }

  bool is_resident() const {
    int blocks = 0;
    LOCKSTEP_CHECK(cudaOccupancyMaxActiveBlocksPerMultiprocessor(&blocks, entry, source.threads, source.shared_bytes));
    return blocks * gpu.multiprocessors >= source.blocks;
  }

  // The result points to `attribute`.
  cudaLaunchConfig_t configure(cudaLaunchAttribute& attribute) const {
    const bool starts_early = gpu.capability >= 90;  // see entry.cuh
    cudaLaunchConfig_t configuration{};
    configuration.gridDim = dim3(source.blocks);
    configuration.blockDim = dim3(source.threads);
    configuration.dynamicSmemBytes = source.shared_bytes;
    configuration.attrs = &attribute;
    configuration.numAttrs = source.cooperative || source.cluster_blocks > 1 || starts_early ? 1 : 0;
    if (source.cooperative) {
      attribute.id = cudaLaunchAttributeCooperative;
      attribute.val.cooperative = 1;
    } else if (source.cluster_blocks > 1) {
      attribute.id = cudaLaunchAttributeClusterDimension;
      attribute.val.clusterDim = {static_cast<unsigned>(source.cluster_blocks), 1, 1};
    } else {
      attribute.id = cudaLaunchAttributeProgrammaticStreamSerialization;
      attribute.val.programmaticStreamSerializationAllowed = 1;
    }
    return configuration;
  }

  void launch(const Call& call) const {
    cudaLaunchAttribute attribute{};
    cudaLaunchConfig_t configuration = configure(attribute);
    configuration.stream = static_cast<cudaStream_t>(call.stream);
    if (source.zeroed_scratch_bytes > 0)
      LOCKSTEP_CHECK(cudaMemsetAsync(call.scratch, 0, source.zeroed_scratch_bytes, configuration.stream));
    Buffers buffers = call.buffers;
    std::vector<CUtensorMap> maps(source.maps.size());
    for (size_t index = 0; index < maps.size(); ++index) maps[index] = encode(source.maps[index], buffers.at[index]);
    std::array<void*, 2> arguments{&buffers, maps.data()};
    LOCKSTEP_CHECK(cudaLaunchKernelExC(&configuration, entry, arguments.data()));
  }
};

Modules::Modules(const GpuTraits& gpu, CompileTarget target)
    : gpu_(gpu), target_(target), compilers_(std::clamp(std::thread::hardware_concurrency(), 1U, 16U)) {}

Kernel Modules::prepare(const KernelSource& source) {
  std::shared_ptr<Module>& module = modules_[{source.name + source.parts, source.words}];
  if (!module) {
    module = std::make_shared<Module>();
    module->source = source;
    module->gpu = gpu_;
    module->compiled = compilers_[modules_.size() % compilers_.size()].submit(
        [made = module.get(), this] { made->code = compile_kernel_cached(made->source, target_); });
  }
  return {.run = [module](const Call& call) { module->launch(call); }, .load = [module] { module->load(); }};
}

}  // namespace lockstep

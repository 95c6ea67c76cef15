#include "kernels/cuda/modules.hpp"

#include <algorithm>
#include <array>

#include "kernels/cuda/check.hpp"
#include "kernels/cuda/compiler.hpp"
#include "kernels/cuda/tensor_map.hpp"

namespace lockstep {

struct Modules::Module {
  KernelSource source;
  std::string code;
  std::shared_future<void> compiled;
  Owned<cudaLibrary_t, cudaLibraryUnload> library;
  cudaKernel_t entry = nullptr;
  bool starts_early = false;  // see entry.cuh

  void load() {
    if (entry != nullptr) return;
    compiled.get();
    LOCKSTEP_CHECK(cudaLibraryLoadData(out(library), code.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    LOCKSTEP_CHECK(cudaLibraryGetKernel(&entry, library.get(), entry_name(source).c_str()));
    if (source.shared_bytes > 0)
      LOCKSTEP_CHECK(cudaFuncSetAttribute(entry, cudaFuncAttributeMaxDynamicSharedMemorySize, source.shared_bytes));
    if (source.cluster_blocks > 1)
      LOCKSTEP_CHECK(cudaFuncSetAttribute(entry, cudaFuncAttributeNonPortableClusterSizeAllowed, 1));
  }

  void launch(const Call& call) const {
    cudaLaunchConfig_t configuration{};
    configuration.gridDim = dim3(source.blocks);
    configuration.blockDim = dim3(source.threads);
    configuration.stream = static_cast<cudaStream_t>(call.stream);
    configuration.dynamicSmemBytes = source.shared_bytes;
    cudaLaunchAttribute attribute{};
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
    if (source.zeroed_scratch_bytes > 0)
      LOCKSTEP_CHECK(cudaMemsetAsync(call.scratch, 0, source.zeroed_scratch_bytes, configuration.stream));
    Buffers buffers = call.buffers;
    std::vector<CUtensorMap> maps(source.maps.size());
    for (size_t index = 0; index < maps.size(); ++index) maps[index] = encode(source.maps[index], buffers.at[index]);
    std::array<void*, 2> arguments{&buffers, maps.data()};
    LOCKSTEP_CHECK(cudaLaunchKernelExC(&configuration, entry, arguments.data()));
  }
};

Modules::Modules(int capability)
    : capability_(capability), compilers_(std::clamp(std::thread::hardware_concurrency(), 1U, 16U)) {}

Kernel Modules::prepare(const KernelSource& source) {
  std::shared_ptr<Module>& module = modules_[{source.name + source.parts, source.words}];
  if (!module) {
    module = std::make_shared<Module>();
    module->source = source;
    module->starts_early = capability_ >= 90;
    module->compiled = compilers_[modules_.size() % compilers_.size()].submit(
        [made = module.get(), this] { made->code = compile_kernel_cached(made->source, capability_); });
  }
  return {.run = [module](const Call& call) { module->launch(call); }, .load = [module] { module->load(); }};
}

}  // namespace lockstep

#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "kernels/core/device.hpp"
#include "kernels/cuda/compiler.hpp"
#include "kernels/system/worker.hpp"

namespace lockstep {

// One GPU's generated kernels. They compile in the background, each distinct one once.
class Modules {
 public:
  Modules(const GpuTraits& gpu, CompileTarget target);
  // Its load() throws KernelRefused if the GPU could not launch it.
  Kernel prepare(const KernelSource& source);

 private:
  struct Module;

  GpuTraits gpu_;
  CompileTarget target_;
  std::map<std::tuple<std::string, std::vector<unsigned>>, std::shared_ptr<Module>> modules_;
  std::vector<Worker> compilers_;
};

}  // namespace lockstep

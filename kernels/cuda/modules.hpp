#pragma once

#include <map>
#include <memory>
#include <tuple>
#include <vector>

#include "kernels/core/kernel.hpp"
#include "kernels/core/worker.hpp"

namespace lockstep {

// One GPU's generated kernels. They compile in the background, each distinct one once.
class Modules {
 public:
  explicit Modules(int capability);
  Kernel prepare(const KernelSource& source);

 private:
  struct Module;

  int capability_;
  std::map<std::tuple<std::string, std::vector<unsigned>>, std::shared_ptr<Module>> modules_;
  std::vector<Worker> compilers_;
};

}  // namespace lockstep

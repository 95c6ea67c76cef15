#pragma once

#include <span>
#include <string>

#include "kernels/core/kernel.hpp"

namespace lockstep {

struct EmbeddedFile {
  const char* path;
  const char* text;
};

// Every .cuh file under kernels/, embedded by the build.
std::span<const EmbeddedFile> embedded_kernel_files();

// The name of the __global__ function in a kernel's machine code.
std::string entry_name(const KernelSource& source);

struct CompileTarget {
  int capability;       // such as 90
  bool is_ptx = false;  // which the driver of any later GPU turns into machine code
};

// For kernels that are planned for the capability `planned`, on a GPU of `real`. Those are PTX where the GPU poses as
// an older one, or is newer than NVRTC.
CompileTarget target_for(int planned, int real);

// The kernel's code, from NVRTC. Needs no GPU.
std::string compile_kernel(const KernelSource& source, CompileTarget target);

// The same through the user's disk cache.
std::string compile_kernel_cached(const KernelSource& source, CompileTarget target);

}  // namespace lockstep

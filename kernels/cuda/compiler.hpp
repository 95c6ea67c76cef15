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

// Machine code for a compute capability such as 90, from NVRTC. Needs no GPU.
std::string compile_kernel(const KernelSource& source, int capability);

// The same through the user's disk cache.
std::string compile_kernel_cached(const KernelSource& source, int capability);

}  // namespace lockstep

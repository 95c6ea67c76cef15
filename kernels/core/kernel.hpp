#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include "kernels/math/base.cuh"

namespace lockstep {

struct Call {
  Buffers buffers{};
  void* scratch = nullptr;
  void* stream = nullptr;  // the cudaStream_t on a GPU
};

// Work that is ready for one device and one set of shapes. On the CPU `run` computes; on a GPU it enqueues.
struct Kernel {
  std::function<void(const Call&)> run;
  size_t scratch_bytes = 0;
  std::function<void()> load = [] {};  // finishes whatever must not happen during capture
};

// A body that any team can run, before it has a kernel.
struct PortableBody {
  std::string name;
  std::vector<unsigned> words;
  int items;
  TeamShape team;
};

// How Hopper's copy engine reads a bf16 tensor. Lists start with the innermost dimension.
struct TensorMap {
  std::vector<int> sizes, box, strides;
  // Only for images that are read window by window: how far the windows' corners lie from the image's.
  // The box is then {channels, windows}.
  std::vector<int> first_corner{}, last_corner{};
};

// A kernel body from a .cuh file, with the values of its fields and its launch shape.
struct KernelSource {
  std::string name, header;
  std::vector<unsigned> words;
  int blocks = 1, threads = 1;
  int shared_bytes = 0;
  bool fills_multiprocessor = false;  // a block takes all its registers
  int cluster_blocks = 0;             // 0: no clusters
  bool cooperative = false;           // all blocks are resident at once
  size_t zeroed_scratch_bytes = 0;
  std::string parts{};            // the arguments of a body that is a template, such as "<A, B>"
  std::vector<TensorMap> maps{};  // of the first buffers; the body's header then defines run_with_maps
};

}  // namespace lockstep

#pragma once

#include <cuda_runtime_api.h>

#include <cstdio>
#include <memory>
#include <type_traits>

#include "kernels/core/error.hpp"

// Throws if a CUDA, cuBLAS, cuDNN, NVRTC or NCCL call fails. Each library's file overloads status_text.
#define LOCKSTEP_CHECK(call)                                                                        \
  do {                                                                                              \
    if (const auto checked = (call); static_cast<int>(checked) != 0) {                              \
      ::lockstep::fail("{} failed: {}", std::string_view(#call, std::string_view(#call).find('(')), \
                       status_text(checked));                                                       \
    }                                                                                               \
  } while (false)

namespace lockstep {

inline const char* status_text(cudaError_t status) { return cudaGetErrorString(status); }

template <auto Destroy>
struct Destroyer {
  template <class Handle>
  void operator()(Handle handle) const {
    // Destructors cannot throw.
    if (const int status = static_cast<int>(Destroy(handle)); status != 0) {
      std::fprintf(stderr, "lockstep: releasing a GPU resource failed with status %d\n", status);
    }
  }
};

template <class Handle, auto Destroy>
using Owned = std::unique_ptr<std::remove_pointer_t<Handle>, Destroyer<Destroy>>;

// Lets a C function create the handle that `owner` then holds: create(out(owner)).
template <class Owner>
auto out(Owner& owner) {
  struct Receiver {
    Owner& owner;
    typename Owner::pointer handle = nullptr;
    operator typename Owner::pointer *() { return &handle; }
    ~Receiver() { owner.reset(handle); }
  };
  return Receiver{owner};
}

}  // namespace lockstep

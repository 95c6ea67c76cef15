// Runs one kernel body on either device. A body is a struct of 4-byte fields in a .cuh file, with kName, kHeader,
// items(), team() and operator()(item, team, buffers). The CPU loops over the items; NVRTC specializes it for a GPU.
#pragma once

#include <cstring>
#include <memory>
#include <type_traits>

#include "kernels/core/operation.hpp"

namespace lockstep {

struct CpuTeam {
  static constexpr bool kSpecialized = false;
  static constexpr int kSize = 1;
  int member = 0;

  template <class T>
  static T sum(const T& value) {
    return value;
  }
  static float max(float value) { return value; }
  static void meet() {}
  static unsigned vote(bool yes) { return yes ? 1 : 0; }
  static int first_voter(unsigned /*votes*/) { return 0; }
  static void lower_to(int& place, int value) { place = smaller(place, value); }
  static void raise_to(int& place, int value) { place = larger(place, value); }
};

template <class Body>
KernelSource source_of(const Body& body, int blocks, int threads) {
  static_assert(std::is_trivially_copyable_v<Body> && alignof(Body) == 4);
  KernelSource source{Body::kName, Body::kHeader, std::vector<unsigned>(sizeof(Body) / 4), blocks, threads};
  std::memcpy(source.words.data(), &body, sizeof(Body));
  return source;
}

template <class Body>
Kernel prepare_portable(Device& device, const Body& body) {
  if (device.kind() == DeviceKind::cuda) {
    const int threads = body.team().block_threads();
    return device.prepare(source_of(body, ceil_div(body.items(), threads / body.team().size), threads));
  }
  return {[body](const Call& call) {
    // Local copies tell the compiler that the kernel's stores cannot change them.
    const Body local = body;
    const Buffers buffers = call.buffers;
    for (int item = 0, items = local.items(); item < items; ++item) local(item, CpuTeam{}, buffers);
  }};
}

template <class Body>
class PortableOperation : public Operation {
 public:
  explicit PortableOperation(const Body& body) : body_(body) {}
  std::string name() const override { return Body::kName; }
  Kernel prepare(Device& device) const override { return prepare_portable(device, body_); }

 private:
  Body body_;
};

template <class Body>
std::shared_ptr<const Operation> portable(const Body& body) {
  return std::make_shared<PortableOperation<Body>>(body);
}

}  // namespace lockstep

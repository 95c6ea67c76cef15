// Runs one kernel body on either device. A body is a struct of 4-byte fields in a .cuh file, with kName, kHeader,
// items(), team() and operator()(item, team, buffers). The CPU loops over the items; NVRTC specializes it for a GPU.
// Where finding an item costs a CPU more than its work, the body may add on_host(buffers) with plain loops.
// A body that passes look into adds name_operands(names), which fills an OperandNames.
#pragma once

#include <cstring>
#include <memory>
#include <type_traits>

#include "kernels/core/host_loop.hpp"
#include "kernels/core/routine.hpp"

namespace lockstep {

template <class Body>
std::vector<unsigned> words_of(const Body& body) {
  static_assert(std::is_trivially_copyable_v<Body> && alignof(Body) == 4);
  std::vector<unsigned> words(sizeof(Body) / 4);
  std::memcpy(words.data(), &body, sizeof(Body));
  return words;
}

template <class Body>
KernelSource source_of(const Body& body, int blocks, int threads) {
  return {Body::kName, Body::kHeader, words_of(body), blocks, threads};
}

// With a team for each item.
template <class Body>
KernelSource source_of(const Body& body) {
  const int threads = body.team().block_threads();
  return source_of(body, ceil_div(body.items(), threads / body.team().size), threads);
}

template <class Body>
PortableBody described(const Body& body) {
  return {Body::kName, words_of(body), body.items(), body.team()};
}

// By value, which tells the compiler that the kernel's stores cannot change the shapes or the addresses.
template <class Body>
LOCKSTEP_HOST_LOOP void run_on_host(const Body body, const Buffers buffers) {
  if constexpr (requires { body.on_host(buffers); }) {
    body.on_host(buffers);
  } else {
    each_item(body, buffers);
  }
}

template <class Body>
Kernel prepare_portable(Device& device, const Body& body) {
  if (device.kind() == DeviceKind::cuda) return device.prepare(source_of(body));
  return {[body](const Call& call) { run_on_host(body, call.buffers); }};
}

template <class Body>
class PortableRoutine : public Routine {
 public:
  explicit PortableRoutine(const Body& body) : body_(body) {}
  const Body& body() const { return body_; }
  std::string name() const override { return Body::kName; }
  Kernel prepare(Device& device) const override { return prepare_portable(device, body_); }
  OperandNames operand_names() const override {
    OperandNames names;
    if constexpr (requires { body_.name_operands(names); }) body_.name_operands(names);
    return names;
  }
  std::optional<PortableBody> row_wise_body() const override {
    if constexpr (requires { Body::kIsRowWise; }) return described(body_);
    return std::nullopt;
  }

 private:
  Body body_;
};

template <class Body>
std::shared_ptr<const Routine> portable(const Body& body) {
  return std::make_shared<PortableRoutine<Body>>(body);
}

// For a body that has no code for the CPU.
class GpuRoutine : public Routine {
 public:
  GpuRoutine(KernelSource source, std::string description)
      : source_(std::move(source)), description_(std::move(description)) {}
  std::string name() const override { return description_.empty() ? source_.name : source_.name + " " + description_; }
  Kernel prepare(Device& device) const override { return device.prepare(source_); }

 private:
  KernelSource source_;
  std::string description_;
};

inline std::shared_ptr<const Routine> gpu_only(KernelSource source, std::string description = {}) {
  return std::make_shared<GpuRoutine>(std::move(source), std::move(description));
}

}  // namespace lockstep

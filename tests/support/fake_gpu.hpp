#pragma once

#include <functional>
#include <utility>

#include "kernels/core/device.hpp"
#include "kernels/core/error.hpp"

namespace lockstep::test {

// Passes for a GPU while a job is planned, and hands over each kernel that it is asked for. It can run nothing.
class FakeGpu : public Device {
 public:
  explicit FakeGpu(size_t free_bytes, std::function<void(const KernelSource&)> take = {})
      : free_bytes_(free_bytes), take_(std::move(take)) {}

  DeviceKind kind() const override { return DeviceKind::cuda; }
  std::string name() const override { return "a fake GPU"; }
  size_t free_bytes() const override { return free_bytes_; }
  GpuTraits gpu() const override { return traits; }

  Memory allocate(size_t /*bytes*/, MemoryKind /*kind*/) override { fail("planning must not allocate"); }
  Stream& stream(Lane /*lane*/) override { fail("planning must not enqueue"); }
  std::unique_ptr<Event> make_event(bool /*timed*/) override { return nullptr; }
  std::function<void()> capture(std::function<void()> /*enqueue*/) override { fail("planning must not capture"); }

  Kernel prepare(const AttentionProblem& /*problem*/) override { return {}; }
  Kernel prepare(const MatmulProblem& /*problem*/) override { return {}; }
  Kernel prepare(const ConvolutionProblem& /*problem*/) override { return {}; }
  Kernel prepare(const KernelSource& source) override {
    if (take_) take_(source);
    return {};
  }

  GpuTraits traits;

 private:
  size_t free_bytes_;
  std::function<void(const KernelSource&)> take_;
};

}  // namespace lockstep::test

// The CPU as a device: a thread per stream, so that it keeps the same ordering and overlap as a GPU.
#include <cblas.h>
#include <sys/mman.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>

#include "kernels/core/device.hpp"
#include "kernels/core/error.hpp"
#include "kernels/core/spec.hpp"
#include "kernels/matmul/matmul.hpp"
#include "kernels/system/host_memory.hpp"
#include "kernels/system/worker.hpp"

namespace lockstep {
namespace {

using Clock = std::chrono::steady_clock;

class CpuEvent : public Event {
 public:
  bool wait_for(std::chrono::microseconds patience) override {
    if (!reached.valid()) return true;
    if (reached.wait_for(patience) != std::future_status::ready) return false;
    reached.get();
    return true;
  }

  double milliseconds_since(const Event& earlier) const override {
    const auto start = static_cast<const CpuEvent&>(earlier).reached.get();
    return std::chrono::duration<double, std::milli>(reached.get() - start).count();
  }

  std::shared_future<Clock::time_point> reached;
};

// After a failure the stream skips its work and hands the exception to every later event.
class CpuStream : public Stream {
 public:
  void launch(const Kernel& kernel, Call call) override {
    submit([&kernel, call] { kernel.run(call); });
  }

  void copy(void* to, const void* from, size_t bytes) override {
    submit([=] { std::memcpy(to, from, bytes); });
  }

  void zero(void* to, size_t bytes) override {
    submit([=] { std::memset(to, 0, bytes); });
  }

  void record(Event& event) override {
    auto reached = std::make_shared<std::promise<Clock::time_point>>();
    static_cast<CpuEvent&>(event).reached = reached->get_future();
    worker_.submit([this, reached] { failure_ ? reached->set_exception(failure_) : reached->set_value(Clock::now()); });
  }

  void wait(const Event& event) override {
    const auto& reached = static_cast<const CpuEvent&>(event).reached;
    if (reached.valid()) submit([reached] { reached.get(); });
  }

 private:
  void submit(std::function<void()> work) {
    worker_.submit([this, work = std::move(work)] {
      try {
        if (!failure_) work();
      } catch (...) {
        failure_ = std::current_exception();
      }
    });
  }

  std::exception_ptr failure_;
  Worker worker_;
};

class CpuDevice : public Device {
 public:
  explicit CpuDevice(int threads) {
    if (std::getenv("OPENBLAS_NUM_THREADS") == nullptr) openblas_set_num_threads(threads);
  }

  DeviceKind kind() const override { return DeviceKind::cpu; }
  std::string name() const override { return "CPU"; }
  size_t free_bytes() const override { return free_host_bytes(); }

  Memory allocate(size_t bytes, MemoryKind /*kind*/) override {
    bytes = std::max<size_t>(bytes, 1);
    void* memory = mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) refuse("too little memory for another {}", bytes_to_text(bytes));
    return {static_cast<std::byte*>(memory), [bytes](std::byte* start) { munmap(start, bytes); }};
  }

  // Side lanes would only compete for the same cores.
  Stream& stream(Lane lane) override {
    return lane == Lane::communication ? communication_ : lane == Lane::transfer ? transfer_ : compute_;
  }

  std::unique_ptr<Event> make_event(bool /*timed*/) override { return std::make_unique<CpuEvent>(); }
  std::function<void()> capture(std::function<void()> enqueue) override { return enqueue; }

  Kernel prepare(const MatmulProblem& problem) override { return prepare_blas_matmul(problem); }
  Kernel prepare(const ConvolutionProblem& /*problem*/) override { fail("the CPU convolves by unfolding"); }
  Kernel prepare(const KernelSource& source) override { fail("the CPU cannot compile {}", source.name); }
  Kernel prepare(const AttentionProblem& /*problem*/) override { fail("the CPU has no fused attention"); }

 private:
  CpuStream compute_, communication_, transfer_;
};

}  // namespace

std::unique_ptr<Device> make_cpu_device(int threads) { return std::make_unique<CpuDevice>(threads); }

}  // namespace lockstep

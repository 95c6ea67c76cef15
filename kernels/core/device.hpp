#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <string>

#include "kernels/core/kernel.hpp"

namespace lockstep {

struct AttentionProblem;
struct MatmulProblem;
struct ConvolutionProblem;

enum class DeviceKind { cpu, cuda };

// All 0 for the CPU.
struct GpuTraits {
  int capability = 0;  // such as 90
  int multiprocessors = 0;

  // The most that one block can have.
  int shared_bytes() const {
    return (capability == 90 || capability / 10 == 10 ? 227 : capability == 80 || capability == 87 ? 163 : 99) * 1024;
  }
};

// Each lane is a stream. The branch runs beside the compute lane as its equal. Side lanes take work that neither
// waits for soon.
enum class Lane { compute, branch, side0, side1, side2, communication, transfer };
constexpr int kLaneCount = 7;
constexpr int kSideLaneCount = 3;
constexpr Lane side_lane(int turn) { return static_cast<Lane>(static_cast<int>(Lane::side0) + turn % kSideLaneCount); }

// `host` memory is pinned: the host and the device can both address it.
enum class MemoryKind { device, host };
using Memory = std::unique_ptr<std::byte, std::function<void(std::byte*)>>;

// For each problem that has several kernels, by its name: the one that was chosen.
using Tuning = std::map<std::string, std::string>;

// A point in a stream. One that was never recorded counts as reached.
class Event {
 public:
  virtual ~Event() = default;
  // Whether the point was reached within `patience`. Throws if the device has failed.
  virtual bool wait_for(std::chrono::microseconds patience) = 0;
  // For timed events that have both been reached.
  virtual double milliseconds_since(const Event& earlier) const = 0;

  void wait() {
    while (!wait_for(std::chrono::seconds(1))) {
    }
  }
};

// Work runs in the order given; no call waits for it.
class Stream {
 public:
  virtual ~Stream() = default;
  // `kernel` must outlive the work.
  virtual void launch(const Kernel& kernel, Call call) = 0;
  virtual void copy(void* to, const void* from, size_t bytes) = 0;
  virtual void zero(void* to, size_t bytes) = 0;
  virtual void record(Event& event) = 0;
  virtual void wait(const Event& event) = 0;
};

class Device {
 public:
  virtual ~Device() = default;

  virtual DeviceKind kind() const = 0;
  virtual std::string name() const = 0;
  virtual size_t free_bytes() const = 0;
  virtual GpuTraits gpu() const { return {}; }

  // Zeroed, and aligned to 256 bytes. Refuses if there is too little.
  virtual Memory allocate(size_t bytes, MemoryKind kind) = 0;
  virtual Stream& stream(Lane lane) = 0;
  virtual std::unique_ptr<Event> make_event(bool timed) = 0;

  // Returns a function that replays on the compute lane what `enqueue` enqueues: one CUDA graph on a GPU.
  // Other lanes must fork from the compute lane and join it again.
  virtual std::function<void()> capture(std::function<void()> enqueue) = 0;

  virtual Kernel prepare(const MatmulProblem& problem) = 0;
  // GPUs only.
  virtual Kernel prepare(const ConvolutionProblem& problem) = 0;
  virtual Kernel prepare(const KernelSource& source) = 0;
  virtual Kernel prepare(const AttentionProblem& problem) = 0;
  // Before capture: chooses for the problems prepared so far, as `given` says or else by timing.
  virtual Tuning tune(const Tuning& /*given*/) { return {}; }

  // How the host waits for this device. A rank sets one that also watches its link and its deadline.
  std::function<void(Event&)> await = &Event::wait;

  // Waits for the compute lane.
  void finish();
  // Copies in either direction once the compute lane's work is done, and waits.
  void copy_now(void* to, const void* from, size_t bytes);
  // The mean time of `repeats` launches in a row, after as many to warm up.
  double milliseconds_for(const Kernel& kernel, const Call& call, int repeats);
};

size_t host_memory_bytes();
std::unique_ptr<Device> make_cpu_device(int threads);

// 0 without a driver, and in a build without CUDA.
int cuda_device_count();
std::string cuda_device_uuid(int index);
// As Linux names it, such as 0000:3b:00.0.
std::string cuda_device_pci_address(int index);
std::string cuda_versions();
std::unique_ptr<Device> make_cuda_device(int index);

}  // namespace lockstep

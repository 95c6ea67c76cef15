#pragma once

#include <memory>
#include <span>

#include "comm/world.hpp"
#include "kernels/core/operation.hpp"

namespace lockstep {

// Collectives on device memory: NCCL between GPUs, MPI between CPU ranks.
class Communicator {
 public:
  virtual ~Communicator() = default;
  // Sums over all ranks, in place, as a kernel would on `stream`.
  virtual void all_reduce(std::span<float> values, void* stream) = 0;
  // Throws if the link has reported an error.
  virtual void check() {}
};

std::unique_ptr<Communicator> make_mpi_communicator();
// `shares_gpu`: several ranks of the job drive one GPU.
std::unique_ptr<Communicator> make_nccl_communicator(const World& world, bool shares_gpu);
std::string nccl_version();

// -> `count` floats, in place
class AllReduceOperation : public Operation {
 public:
  AllReduceOperation(Communicator& communicator, size_t count) : communicator_(communicator), count_(count) {}

  std::string name() const override { return "AllReduce " + std::to_string(count_); }
  // NCCL connects at first use.
  bool needs_rehearsal() const override { return true; }

  Kernel prepare(Device& /*device*/) const override {
    return {[&link = communicator_, count = count_](const Call& call) {
      link.all_reduce({call.buffers.as<float>(0), count}, call.stream);
    }};
  }

 private:
  Communicator& communicator_;
  size_t count_;
};

}  // namespace lockstep

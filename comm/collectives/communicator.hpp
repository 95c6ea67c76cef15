#pragma once

#include <memory>

#include "comm/collectives/link.hpp"
#include "comm/world/world.hpp"
#include "kernels/core/routine.hpp"

namespace lockstep {

// Collectives on device memory: NCCL between GPUs, MPI between CPU ranks.
class Communicator {
 public:
  Communicator(int own_rank, int rank_count) : rank(own_rank), ranks(rank_count) {}
  virtual ~Communicator() = default;

  // As a kernel would on `stream`. All ranks get the same bits.
  virtual void run(const Collective& collective, std::byte* data, void* stream) = 0;
  // Zeroed device memory that the link reaches as directly as it can. It must not outlive the link.
  virtual Memory allocate(Device& device, size_t bytes) { return device.allocate(bytes, MemoryKind::device); }
  // Throws if the link has reported an error.
  virtual void check() {}

  const int rank, ranks;
};

std::unique_ptr<Communicator> make_mpi_communicator(const World& world);
// `shares_gpu`: several ranks of the job drive one GPU.
std::unique_ptr<Communicator> make_nccl_communicator(const World& world, bool shares_gpu);
std::string nccl_version();

// For benchmarks only: poses as the first of `ranks`, and moves no data. It holds its stream, and on a GPU
// kLinkMultiprocessors, for as long as `link` would need.
std::unique_ptr<Communicator> make_emulated_communicator(Device& device, const Link& link, int ranks);

// -> the collective's buffer, in place
class CollectiveRoutine : public Routine {
 public:
  CollectiveRoutine(Communicator& communicator, const Collective& collective)
      : communicator_(communicator), collective_(collective) {}

  std::string name() const override { return collective_.name(); }
  // NCCL connects at first use.
  bool needs_rehearsal() const override { return true; }

  Kernel prepare(Device& /*device*/) const override {
    return {[&link = communicator_, collective = collective_](const Call& call) {
      link.run(collective, call.buffers.as<std::byte>(0), call.stream);
    }};
  }

 private:
  Communicator& communicator_;
  Collective collective_;
};

}  // namespace lockstep

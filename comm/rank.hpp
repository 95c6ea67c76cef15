#pragma once

#include <memory>

#include "comm/collectives/communicator.hpp"
#include "comm/threads/cores.hpp"
#include "comm/world/world.hpp"
#include "kernels/core/device.hpp"

namespace lockstep {

enum class DeviceChoice { automatic, cpu, cuda };

// What one process trains with: its device and its link to the others.
struct Rank {
  // Collective. Each rank takes the GPU of its local rank, or the only one that it sees, and the cores near it.
  Rank(const World& ranks, DeviceChoice choice);
  Rank(const World& ranks, std::unique_ptr<Device> own, std::unique_ptr<Communicator> link);
  Rank(const Rank&) = delete;
  Rank& operator=(const Rank&) = delete;
  ~Rank() { disconnect(); }

  // Collective. Closes the link.
  void disconnect();
  // Waits for `event`, and throws if the device or the link fails meanwhile. Counts as progress.
  void wait(Event& event) const;

  // The figures to assume when a job states none.
  Link usual_link() const;
  // How many ranks share the memory that the device says is free.
  int ranks_in_memory() const;

  const World& world;
  std::string gpu_address;  // on the PCI bus; empty on the CPU
  bool gpus_are_shared = false;
  bool gpus_lack_nvlink = false;  // some host's GPUs have only PCIe between them
  Binding binding;
  std::unique_ptr<Device> device;
  std::unique_ptr<Communicator> communicator;  // null for a single rank

 private:
  void await(Event& event) const;
};

}  // namespace lockstep

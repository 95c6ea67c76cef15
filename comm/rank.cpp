#include "comm/rank.hpp"

#include <sched.h>

#include <algorithm>
#include <set>
#include <thread>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

// The cores that this rank is bound to, or an even share of the host's if that is fewer.
int cores_for(const World& world) {
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof(allowed), &allowed) != 0) return 1;
  const int share = static_cast<int>(std::thread::hardware_concurrency()) / world.local_size();
  return std::max(1, std::min(CPU_COUNT(&allowed), share));
}

}  // namespace

Rank::Rank(const World& ranks, DeviceChoice choice) : world(ranks) {
  std::string gpu;
  world.together([&] {
    const int count = choice == DeviceChoice::cpu ? 0 : cuda_device_count();
    if (count == 0 && choice == DeviceChoice::cuda) {
      refuse("--device cuda needs an NVIDIA GPU, its driver and a build with CUDA, but no GPU was found");
    }
    if (count > 0) gpu = cuda_device_uuid(world.local_rank() % count);
    device = count > 0 ? make_cuda_device(world.local_rank() % count) : make_cpu_device(cores_for(world));
  });
  if (world.size() == 1) return;

  const std::vector<std::string> gpus = world.all_gather(gpu);
  const auto on_cpu = std::ranges::count(gpus, "");
  if (on_cpu == world.size()) {
    communicator = make_mpi_communicator();
    return;
  }
  world.together([&] {
    if (gpu.empty())
      refuse("{} of {} ranks have no GPU; give each rank one, or pass --device cpu", on_cpu, world.size());
  });
  const size_t distinct = std::set(gpus.begin(), gpus.end()).size();
  if (distinct < gpus.size() && world.is_root()) {
    fmt::print(stderr, "lockstep: {} ranks share {} GPU(s) and take turns, which is correct but slow\n", world.size(),
               distinct);
  }
  communicator = make_nccl_communicator(world, distinct < gpus.size());
}

void Rank::wait(Event& event) const {
  while (!event.wait_for(std::chrono::milliseconds(100))) {
    if (communicator) communicator->check();
  }
}

}  // namespace lockstep

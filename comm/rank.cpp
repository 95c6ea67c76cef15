#include "comm/rank.hpp"

#include <algorithm>
#include <set>
#include <thread>

#include "comm/collectives/nvlink.hpp"
#include "comm/threads/crew.hpp"
#include "comm/world/environment.hpp"
#include "kernels/core/error.hpp"
#include "kernels/system/warnings.hpp"
#include "kernels/system/work.hpp"

namespace lockstep {
namespace {

// The cores that this rank is bound to, or an even share of the host's if that is fewer.
int threads_for(const World& world, const Cores& cores) {
  const int share = static_cast<int>(std::thread::hardware_concurrency()) / world.local_size();
  return std::max(1, std::min(static_cast<int>(cores.size()), share));
}

}  // namespace

Rank::Rank(const World& ranks, DeviceChoice choice) : world(ranks) {
  const Watchdog::Phase connecting(world.watchdog(), kConnecting);
  check_nccl_settings_agree(world);
  std::string gpu;
  world.together([&] {
    const int count = choice == DeviceChoice::cpu ? 0 : cuda_device_count();
    if (count == 0 && choice == DeviceChoice::cuda) {
      refuse("--device cuda needs an NVIDIA GPU, its driver and a build with CUDA, but no GPU was found");
    }
    const int index = count > 0 ? world.local_rank() % count : 0;
    if (count > 0) {
      gpu = cuda_device_uuid(index);
      gpu_address = cuda_device_pci_address(index);
    }
    binding = bind_near(gpu_address);  // first, so that pinned memory lies near the GPU too
    Crew::set_size(threads_for(world, binding.in_use));
    device = count > 0 ? make_cuda_device(index) : make_cpu_device(threads_for(world, binding.in_use));
  });
  device->await = std::bind_front(&Rank::await, this);
  if (world.size() == 1) return;

  const std::vector<std::string> gpus = world.all_gather(gpu);
  const auto on_cpu = std::ranges::count(gpus, "");
  if (on_cpu == world.size()) {
    communicator = make_mpi_communicator(world);
    return;
  }
  world.together([&] {
    if (gpu.empty())
      refuse("{} of {} ranks have no GPU; give each rank one, or pass --device cpu", on_cpu, world.size());
  });
  const size_t distinct = std::set(gpus.begin(), gpus.end()).size();
  gpus_lack_nvlink = !nvlink_joins(world, gpu_address);
  gpus_are_shared = distinct < gpus.size();
  if (gpus_are_shared && world.is_root())
    warn(fmt::format("{} ranks share {} GPU(s) and take turns, which is correct but slow", world.size(), distinct));
  communicator = make_nccl_communicator(world, gpus_are_shared);
}

Rank::Rank(const World& ranks, std::unique_ptr<Device> own, std::unique_ptr<Communicator> link)
    : world(ranks), device(std::move(own)), communicator(std::move(link)) {
  device->await = std::bind_front(&Rank::await, this);
}

void Rank::disconnect() {
  if (!communicator) return;
  const Watchdog::Phase disconnecting(world.watchdog(), kDisconnecting);
  communicator.reset();
}

int Rank::ranks_in_memory() const { return device->kind() == DeviceKind::cpu ? world.local_size() : 1; }

Link Rank::usual_link() const {
  if (gpus_lack_nvlink) return kPcie;
  const bool on_one_host = world.local_size() == world.size();
  if (device->kind() == DeviceKind::cuda) return on_one_host ? kNvLink : kInfiniBand;
  return on_one_host ? kSharedMemory : kEthernet;
}

void Rank::wait(Event& event) const {
  await(event);
  world.watchdog().note_progress();
}

void Rank::await(Event& event) const {
  constexpr std::chrono::milliseconds kPollPeriod{100};
  if (event.wait_for(kPollPeriod)) return note_work();
  const Watchdog::Wait waiting(world.watchdog());
  do {
    if (communicator) communicator->check();
  } while (!event.wait_for(kPollPeriod));
  note_work();
}

}  // namespace lockstep

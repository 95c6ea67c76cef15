// `doctor`: what the ranks run on, whether they can talk, and what to change.
#include <algorithm>
#include <thread>
#include <utility>

#include "comm/timing.hpp"
#include "kernels/core/error.hpp"
#include "launch/cli/commands.hpp"

namespace lockstep {
namespace {

constexpr const char* kRow = "{:<6}{:<20} {:<40} {:<14} {:<14} {}\n";

std::string placement_of(const Rank& rank) {
  const Binding& cores = rank.binding;
  return fmt::format(kRow, rank.world.rank(), World::host(), rank.device->name() + " " + rank.gpu_address,
                     to_text(cores.in_use), to_text(cores.at_launch),
                     cores.near_gpu.empty() ? "-" : to_text(cores.near_gpu));
}

// Collective. Sums `count` floats as a training step does, checks the result, and returns the seconds for one sum.
double time_all_reduce(const Rank& rank, size_t count) {
  Device& device = *rank.device;
  const Collective sum{.count = count};
  std::vector<float> values(count, 1);
  const Memory buffer = device.allocate(sum.bytes(), MemoryKind::device);
  const Kernel kernel = CollectiveOperation(*rank.communicator, sum).prepare(device);
  const auto done = device.make_event(false);
  device.copy_now(buffer.get(), values.data(), sum.bytes());
  device.stream(Lane::compute).launch(kernel, {.buffers = {.at = {buffer.get()}}});
  device.stream(Lane::compute).record(*done);
  rank.wait(*done);
  device.copy_now(values.data(), buffer.get(), sum.bytes());
  rank.world.together([&] {
    if (std::ranges::count(values, static_cast<float>(rank.world.size())) != std::ssize(values))
      fail("an all-reduce gave a wrong sum; check the network and the libraries");
  });
  return time_collectives(rank, {&sum, 1});
}

// One line for each thing that this rank would have changed.
std::vector<std::string> advice_of(const Rank& rank) {
  const Binding& cores = rank.binding;
  const bool on_gpu = rank.device->kind() == DeviceKind::cuda;
  const auto when = [](bool applies, const char* text) { return std::string(applies ? text : ""); };
  return {
      when(!on_gpu, "No GPU is in use. To learn why, pass --device cuda."),
      when(rank.world.size() == 1, "This is one rank. To test several, run `mpirun -np N lockstep doctor`."),
      when(rank.gpus_are_shared, "Ranks share a GPU and take turns on it. Start one rank per GPU."),
      when(on_gpu && cuda_device_count() > rank.world.local_size(), "A host has idle GPUs. Start one rank per GPU."),
      when(cores.in_use.size() == 1,
           "A rank has one core, which its loader must share. Pass --cpus-per-task to srun, or --bind-to none to "
           "mpirun."),
      when(!cores.near_gpu.empty() && !std::ranges::includes(cores.near_gpu, cores.in_use),
           "A rank runs on cores far from its GPU. Allow it those near the GPU, as srun --gres-flags=enforce-binding "
           "does."),
      when(std::cmp_greater(rank.world.local_size(), std::thread::hardware_concurrency()),
           "A host has more ranks than cores. Start fewer."),
  };
}

}  // namespace

void doctor_command(const World& world, const Arguments& arguments) {
  const auto say = [&](const std::string& text) {
    if (!world.is_root()) return;
    std::fputs(text.c_str(), stdout);
    std::fflush(stdout);  // what follows may hang
  };
  const std::vector<std::string> versions = world.all_gather(fmt::format(
      "lockstep {}, {}, {}, {}\n", LOCKSTEP_VERSION, World::mpi_version(), cuda_versions(), nccl_version()));
  say(versions[0]);
  const Rank rank(world, arguments.device);
  const Watchdog::Phase connecting(world.watchdog(), kConnecting);
  say("\n");
  say(fmt::format(kRow, "rank", "host", "device", "cores", "at launch", "near the GPU"));
  for (const std::string& line : world.all_gather(placement_of(rank))) say(line);
  say("\n");

  if (rank.communicator) {
    for (const size_t bytes : {size_t{4} << 10U, size_t{16} << 20U}) {
      const double seconds = time_all_reduce(rank, bytes / sizeof(float));
      say(fmt::format("An all-reduce of {} KiB is correct and takes {:.3g} ms ({:.3g} GB/s)\n", bytes >> 10U,
                      1e3 * seconds, 1e-9 * static_cast<double>(bytes) / seconds));
    }
  }
  for (int other = 1; other < world.size(); ++other) {
    if (versions[other] != versions[0])
      say(fmt::format("Advice: Install the same versions everywhere. Rank {} has {}", other, versions[other]));
  }
  for (const std::string& mine : advice_of(rank)) {
    const std::string text = std::ranges::max(world.all_gather(mine));
    if (!text.empty()) say("Advice: " + text + "\n");
  }
}

}  // namespace lockstep

#include "comm/timing.hpp"

#include <algorithm>
#include <chrono>

namespace lockstep {

double time_collectives(const Rank& rank, std::span<const Collective> collectives) {
  constexpr double kRoundSeconds = 0.02;
  constexpr double kMostRepeats = 50;
  Device& device = *rank.device;
  std::vector<Kernel> kernels;
  size_t bytes = 0;
  for (const Collective& collective : collectives) {
    kernels.push_back(CollectiveRoutine(*rank.communicator, collective).prepare(device));
    bytes = std::max(bytes, collective.bytes());
  }
  Memory buffer;
  rank.world.together([&] { buffer = rank.communicator->allocate(device, bytes); });
  Stream& stream = device.stream(Lane::communication);
  const auto done = device.make_event(false);
  const auto time_round = [&](int repeats) {
    rank.world.barrier();
    const auto start = std::chrono::steady_clock::now();
    for (int repeat = 0; repeat < repeats; ++repeat) {
      for (const Kernel& kernel : kernels) stream.launch(kernel, {.buffers = {.at = {buffer.get()}}});
    }
    stream.record(*done);
    rank.wait(*done);
    double seconds = std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count() / repeats;
    rank.world.broadcast(std::as_writable_bytes(std::span(&seconds, 1)));
    return seconds;
  };
  const int repeats = static_cast<int>(std::clamp(kRoundSeconds / time_round(1), 1.0, kMostRepeats));
  std::array rounds{time_round(repeats), time_round(repeats), time_round(repeats)};
  std::ranges::sort(rounds);
  return rounds[1];
}

std::vector<SizeTiming> sweep_sizes(const Rank& rank, Collective::Kind kind) {
  constexpr size_t kMostBytes = size_t{256} << 20U;
  constexpr size_t kBytesThatShowBandwidth = size_t{1} << 20U;
  constexpr double kSlowSeconds = 0.015;
  const int ranks = rank.communicator->ranks;
  const size_t parts = kind == Collective::Kind::all_reduce ? 1 : ranks;
  std::vector<SizeTiming> timings;
  for (size_t bytes = kLeastSweptBytes; bytes <= kMostBytes; bytes *= 4) {
    const Collective swept{kind, round_up(bytes / sizeof(float), parts)};
    const double seconds = time_collectives(rank, {&swept, 1});
    timings.push_back({swept.bytes(), 1e6 * seconds, 1e-9 * swept.bus_bytes(ranks) / seconds});
    if (seconds > kSlowSeconds && bytes >= kBytesThatShowBandwidth) break;
  }
  return timings;
}

Link fit_link(std::span<const SizeTiming> timings) {
  return {timings.front().microseconds, timings.back().bus_gb_per_s};
}

}  // namespace lockstep

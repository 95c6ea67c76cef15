#include "kernels/cuda/tuner.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <utility>

#include "kernels/cuda/cache.hpp"
#include "kernels/cuda/check.hpp"
#include "kernels/fallback/fallback.hpp"

namespace lockstep {
namespace {

// Then the remaining choices are left to the defaults, and to the next run.
constexpr std::chrono::seconds kMostTuningTime{20};
constexpr double kLeastGain = 0.1;  // so that noise seldom decides, and most runs choose alike

constexpr int kRepeats = 3;

std::string cache_entry(const std::string& name) {
  return fmt::format("choice-{:016x}.txt", std::hash<std::string>{}(name));
}

// A library may prepare a kernel at its first launch, which a capture forbids.
bool launches(Device& device, const Kernel& kernel, const Call& call) try {
  device.stream(Lane::compute).launch(kernel, call);
  return true;
} catch (const KernelRefused&) {
  return false;
}

}  // namespace

struct Tuner::Entry {
  Candidates candidates;
  size_t scratch_bytes = 0;
  Kernel kernel;
  std::string choice;  // the number of the maker
  bool has_run = false;
  std::vector<Kernel> retired{};  // which the graphs of an earlier trainer may still launch

  void choose(const Kernel& made, size_t index) {
    if (std::exchange(has_run, false)) retired.push_back(kernel);
    kernel = made;
    choice = std::to_string(index);
  }

  std::optional<Kernel> make(size_t index) const try {
    const std::optional<Kernel> made = candidates.makers[index]();
    return made && made->scratch_bytes <= scratch_bytes ? made : std::nullopt;
  } catch (const KernelRefused&) {
    return std::nullopt;
  }

  bool take_first() {
    for (size_t index = 0; index < candidates.makers.size(); ++index) {
      if (take(std::to_string(index))) return true;
    }
    return false;
  }

  // A library may refuse a kernel as late as its first launch.
  void run(const Call& call) try {
    kernel.run(call);
    has_run = true;
  } catch (const KernelRefused&) {
    candidates.makers[std::stoul(std::exchange(choice, ""))] = [] { return std::nullopt; };
    if (!take_first()) throw;
    run(call);
  }

  // Ignores a choice that is none of these candidates.
  bool take(const std::string& wanted) {
    for (size_t index = 0; wanted != choice && index < candidates.makers.size(); ++index) {
      const std::optional<Kernel> made = std::to_string(index) == wanted ? make(index) : std::nullopt;
      if (made) choose(*made, index);
    }
    return wanted == choice;
  }

  void take_fastest(Device& device) {
    constexpr int kSmallNumbers = 0x3c;  // as bytes; a GPU is faster on zeros than on data
    std::vector<Memory> memory;
    Call call;
    for (const size_t bytes : candidates.buffer_bytes) {
      void* start = memory.emplace_back(device.allocate(bytes, MemoryKind::device)).get();
      call.buffers.at[memory.size() - 1] = start;
      LOCKSTEP_CHECK(cudaMemset(start, kSmallNumbers, bytes));
    }
    call.scratch = memory.emplace_back(device.allocate(scratch_bytes, MemoryKind::device)).get();
    LOCKSTEP_CHECK(cudaDeviceSynchronize());
    double least = INFINITY;
    for (size_t index = 0; index < candidates.makers.size(); ++index) {
      const std::optional<Kernel> made = make(index);
      if (!made || !launches(device, *made, call)) continue;
      const double time = device.milliseconds_for(*made, call, kRepeats);
      if (time >= (1 - kLeastGain) * least) continue;
      least = time;
      choose(*made, index);
    }
  }
};

Kernel Tuner::prepare(const std::string& name, const std::function<Candidates()>& list) {
  if (!entries_.contains(name)) {
    Entry made{list(), SIZE_MAX, {}, {}};
    if (!made.take_first()) throw KernelRefused("there is no repeatable kernel for " + name);
    made.scratch_bytes =
        std::max(made.kernel.scratch_bytes, made.candidates.is_worth_timing ? made.candidates.scratch_bytes : 0);
    entries_[name] = std::make_shared<Entry>(std::move(made));
  }
  const std::shared_ptr<Entry>& entry = entries_[name];
  return {[entry](const Call& call) { entry->run(call); }, entry->scratch_bytes};
}

Tuning Tuner::tune(Device& device, const Tuning& given) {
  const auto deadline = std::chrono::steady_clock::now() + kMostTuningTime;
  Tuning chosen;
  for (const auto& [name, entry] : entries_) {
    if (!entry->candidates.is_worth_timing || entry.use_count() == 1) continue;  // or no program has it
    const std::optional<std::string> known = given.contains(name) ? given.at(name) : read_from_cache(cache_entry(name));
    if (!(known && entry->take(*known)) && std::chrono::steady_clock::now() < deadline) {
      entry->take_fastest(device);
      write_to_cache(cache_entry(name), entry->choice);
    }
    chosen[name] = entry->choice;
  }
  return chosen;
}

}  // namespace lockstep

#include "kernels/fallback/fallback.hpp"

#include <fmt/core.h>

#include <mutex>
#include <set>
#include <string>

#include "kernels/system/warnings.hpp"

namespace lockstep {
namespace {

// Layers and programs repeat their kernels.
void report_once(const KernelRefused& refusal) {
  static std::mutex mutex;
  static std::set<std::string> reported;
  const std::scoped_lock lock(mutex);
  if (reported.insert(refusal.what()).second) warn(fmt::format("a slower kernel stands in, since {}", refusal.what()));
}

struct Choice {
  Kernel kernel;
  Memory own_scratch{};  // where a late choice needs more than the program has laid out
};

}  // namespace

Kernel with_fallback(Device& device, const std::function<Kernel()>& first, const std::function<Kernel()>& second) {
  const auto choice = std::make_shared<Choice>();
  try {
    choice->kernel = first();
  } catch (const KernelRefused& refusal) {
    report_once(refusal);
    return second();
  }
  const size_t laid_out = choice->kernel.scratch_bytes;
  const auto load = [&device, choice, second, laid_out] {
    try {
      choice->kernel.load();
    } catch (const KernelRefused& refusal) {
      report_once(refusal);
      choice->kernel = second();
      choice->kernel.load();
      if (choice->kernel.scratch_bytes > laid_out)
        choice->own_scratch = device.allocate(choice->kernel.scratch_bytes, MemoryKind::device);
    }
  };
  const auto run = [choice](Call call) {
    if (choice->own_scratch) call.scratch = choice->own_scratch.get();
    choice->kernel.run(call);
  };
  return {run, laid_out, load};
}

}  // namespace lockstep

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "kernels/core/device.hpp"

namespace lockstep {

// Kernels that do the same work, each with its own rounding.
struct Candidates {
  // Each gives nothing if it declines. The first that does not is the default.
  std::vector<std::function<std::optional<Kernel>()>> makers;
  std::vector<size_t> buffer_bytes;
  size_t scratch_bytes = 0;  // that a candidate may need beyond the default's
  bool is_worth_timing = false;
};

// Chooses among candidates by timing them, and remembers each choice in the user's disk cache.
class Tuner {
 public:
  // `name` must say all that the list depends on. The kernel runs the default until tune() has chosen.
  // Throws KernelRefused if all decline.
  Kernel prepare(const std::string& name, const std::function<Candidates()>& list);
  // As Device::tune.
  Tuning tune(Device& device, const Tuning& given);

 private:
  struct Entry;

  std::map<std::string, std::shared_ptr<Entry>> entries_;
};

}  // namespace lockstep

#include "kernels/core/cards.hpp"

#include <cstdlib>
#include <string_view>

#include "kernels/core/error.hpp"

namespace lockstep {

Card card_to_plan_for(const Card& real) {
  const char* value = std::getenv("LOCKSTEP_AS_GPU");
  const std::string_view name = value == nullptr ? "" : value;
  if (name.empty()) return real;
  if (name != "a100" && name != "a10") refuse("LOCKSTEP_AS_GPU is '{}', but must be a100 or a10", name);
  const GpuTraits posed = name == "a100" ? kA100 : kA10;
  if (posed.capability > real.traits.capability || posed.shared_bytes() > real.traits.shared_bytes())
    refuse("{} cannot run the kernels of an {}; unset LOCKSTEP_AS_GPU", real.name, name);
  return {fmt::format("{} as {}", real.name, name), posed};
}

}  // namespace lockstep

#include "runtime/replica/kernel_choice.hpp"

#include <nlohmann/json.hpp>

namespace lockstep {

Tuning choose_kernels(const Rank& rank, const Tuning& kept) {
  const World& world = rank.world;
  Tuning tuning;
  world.together([&] {
    if (world.is_root()) tuning = rank.device->tune(kept);
  });
  std::vector<uint8_t> roots = nlohmann::json::to_cbor(tuning);
  world.broadcast_resizing(roots);
  world.together([&] {
    if (!world.is_root()) tuning = rank.device->tune(nlohmann::json::from_cbor(roots).get<Tuning>());
  });
  return tuning;
}

}  // namespace lockstep

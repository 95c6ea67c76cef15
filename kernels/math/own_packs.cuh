// For kernels whose threads keep their share of a row in an array, which a GPU holds in registers.
#pragma once

#include "kernels/math/layout.cuh"

namespace lockstep {

// That array's length. A GPU knows the body's own_packs() when it compiles; the CPU makes room for the widest row.
template <class Team>
constexpr int room_for_packs([[maybe_unused]] int most_columns) {
  if constexpr (requires { Team::kBody; }) {
    return Team::kBody.own_packs();
  } else {
    return most_columns / kPack;
  }
}

// Calls visit(index into that array, column) for each pack of a row that falls to this member of the team.
template <class Team, class Visit>
LOCKSTEP_INLINE void each_own_pack(const Layout& layout, const Team& team, Visit visit) {
  const int count = ceil_div(layout.packs(), Team::kSize);
  LOCKSTEP_LANES
  for (int own = 0; own < count; ++own) {
    const int col = (own * Team::kSize + team.member) * kPack;
    if (col < layout.cols) visit(own, col);
  }
}

LOCKSTEP_INLINE void prefetch([[maybe_unused]] const void* address) {
#ifdef __CUDACC_RTC__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

// What a tensor of `type` would give back. A fused kernel that goes on with this keeps the unfused kernels' bits.
LOCKSTEP_INLINE Pack as_stored(DType type, const Pack& values) {
  if (type != DType::bf16) return values;
  return make_pack([&](int i) { return low_bf16(bf16_pair(values[i], 0)); });
}

}  // namespace lockstep

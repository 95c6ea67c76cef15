// The one translation unit that NVRTC compiles. Macros name the kernel body and give its fields as words, so that
// every shape and option is a compile-time constant.
#include "kernels/cuda/team.cuh"

namespace lockstep {

struct alignas(64) TensorMaps {
  char at[larger(LOCKSTEP_MAPS, 1)][128];
};

}  // namespace lockstep

#include LOCKSTEP_HEADER

namespace lockstep {

struct Words {
  unsigned at[sizeof(LOCKSTEP_BODY) / 4];
};

struct Specialization {
  static constexpr LOCKSTEP_BODY kBody = __builtin_bit_cast(LOCKSTEP_BODY, Words{{LOCKSTEP_WORDS}});
};

template <class Fixed>
__forceinline__ void run_body(const Buffers& buffers) {
#if __CUDA_ARCH__ >= 900
  // A kernel may start while those before it run, and waits for them here.
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
  constexpr auto kBody = Fixed::kBody;
  if constexpr (requires { kBody.team(); }) {
    using Team = GpuTeam<Fixed>;
    const int item = Team::item();
    if (Team::kSize == 1 && item >= kBody.items()) return;
    // A team past the end repeats the last item, since the whole warp or block must reach each reduction.
    kBody(smaller(item, kBody.items() - 1), Team{}, buffers);
  } else {
    decltype(kBody)::template run<Fixed>(buffers);
  }
}

}  // namespace lockstep

#if LOCKSTEP_MAPS > 0
extern "C" __global__ void __launch_bounds__(LOCKSTEP_THREADS)
    LOCKSTEP_KERNEL(const lockstep::Buffers buffers, const __grid_constant__ lockstep::TensorMaps maps) {
  lockstep::run_with_maps<lockstep::Specialization>(buffers, maps);
}
#else
extern "C" __global__ void __launch_bounds__(LOCKSTEP_THREADS) LOCKSTEP_KERNEL(const lockstep::Buffers buffers) {
  lockstep::run_body<lockstep::Specialization>(buffers);
}
#endif

// Learning-rate schedules.
#pragma once

#include "kernels/math/base.cuh"

namespace lockstep {

enum class ScheduleKind : int { constant, cosine, linear, exponential, plateau, wsd };

struct Schedule {
  ScheduleKind kind = ScheduleKind::constant;
  int warmup = 0;        // steps over which the rate climbs linearly
  float factor = 0.1F;   // exponential: per epoch; plateau: per cut
  int after_epoch = 1;   // exponential: the last epoch at the full rate, counted from 1
  int patience = 10;     // plateau: epochs without improvement that are tolerated
  float min_factor = 0;  // the share of the rate that no decay goes below
  float decay = 0.2F;    // wsd: the last steps, over which the rate falls. Below 1, their share of the run

  // What the optimizer's rate is multiplied by at `step`, counted from 0. A plateau's cuts come on top.
  LOCKSTEP_INLINE float multiplier(int step, int steps_per_epoch, int total_steps) const {
    const float climb = step < warmup ? static_cast<float>(step + 1) / static_cast<float>(warmup) : 1;
    const int start = kind == ScheduleKind::wsd ? larger(warmup, total_steps - decay_steps(total_steps)) : warmup;
    const float left = step < start ? 1
                                    : static_cast<float>(larger(total_steps - step, 0)) /
                                          static_cast<float>(larger(total_steps - start, 1));
    if (kind == ScheduleKind::linear || kind == ScheduleKind::wsd) return climb * above_floor(left);
    if (kind == ScheduleKind::cosine) {
      const float root = sinf(1.570796327F * left);  // (1 + cos) / 2 without its cancellation near the end
      return climb * above_floor(root * root);
    }
    if (kind != ScheduleKind::exponential) return climb;
    const auto epochs = static_cast<float>(larger(step / steps_per_epoch + 1 - after_epoch, 0));
    return climb * larger(powf(factor, epochs), min_factor);
  }

  // What counts of `cuts`, the product of a plateau's cuts so far.
  constexpr float limited(float cuts) const { return kind == ScheduleKind::plateau ? larger(cuts, min_factor) : cuts; }

 private:
  LOCKSTEP_INLINE int decay_steps(int total_steps) const {
    return static_cast<int>(rintf(decay < 1 ? decay * static_cast<float>(total_steps) : decay));
  }

  // Takes 0 to 1 to `min_factor` to 1.
  constexpr float above_floor(float share) const { return min_factor + (1 - min_factor) * share; }
};

}  // namespace lockstep

// Learning-rate schedules.
#pragma once

#include "kernels/math/base.cuh"

namespace lockstep {

enum class ScheduleKind : int { constant, cosine, linear, exponential, plateau };

struct Schedule {
  ScheduleKind kind = ScheduleKind::constant;
  int warmup = 0;       // steps over which the rate climbs linearly
  float factor = 0.1F;  // exponential: per epoch; plateau: per cut
  int after_epoch = 1;  // exponential: the last epoch at the full rate, counted from 1
  int patience = 10;    // plateau: epochs without improvement that are tolerated

  // What the optimizer's rate is multiplied by at `step`, counted from 0. A plateau's cuts come on top.
  LOCKSTEP_INLINE float multiplier(int step, int steps_per_epoch, int total_steps) const {
    const float climb = step < warmup ? static_cast<float>(step + 1) / static_cast<float>(warmup) : 1;
    const float left = step < warmup ? 1
                                     : static_cast<float>(larger(total_steps - step, 0)) /
                                           static_cast<float>(larger(total_steps - warmup, 1));
    if (kind == ScheduleKind::linear) return climb * left;
    if (kind == ScheduleKind::cosine) {
      const float root = sinf(1.570796327F * left);  // (1 + cos) / 2 without its cancellation near the end
      return climb * root * root;
    }
    if (kind != ScheduleKind::exponential) return climb;
    return climb * powf(factor, static_cast<float>(larger(step / steps_per_epoch + 1 - after_epoch, 0)));
  }
};

}  // namespace lockstep

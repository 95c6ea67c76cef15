#pragma once

#include <utility>

namespace lockstep {

// Returns work(), during which `setting` is `value`.
template <class Setting, class Work>
auto with_setting(Setting& setting, Setting value, Work work) {
  const struct Restore {
    Setting& setting;
    Setting earlier;
    ~Restore() { setting = std::move(earlier); }
  } restore{setting, std::exchange(setting, std::move(value))};
  return work();
}

}  // namespace lockstep

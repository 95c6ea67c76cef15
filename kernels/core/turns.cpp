#include "kernels/core/turns.hpp"

#include <algorithm>
#include <utility>

namespace lockstep {

Kernel in_turns(int batch, int at_once, std::vector<int64_t> strides, const std::function<Kernel(int)>& prepare) {
  if (batch <= at_once) return prepare(batch);
  const Kernel full = prepare(at_once);
  const Kernel rest = batch % at_once == 0 ? full : prepare(batch % at_once);
  const auto run = [=, strides = std::move(strides)](Call call) {
    for (int left = batch; left > at_once; left -= at_once) {
      full.run(call);
      for (int i = 0; i < std::ssize(strides); ++i) call.buffers.at[i] = call.buffers.as<std::byte>(i) + strides[i];
    }
    rest.run(call);
  };
  const auto load = [=] {
    full.load();
    if (batch % at_once != 0) rest.load();
  };
  return {run, std::max(full.scratch_bytes, rest.scratch_bytes), load};
}

}  // namespace lockstep

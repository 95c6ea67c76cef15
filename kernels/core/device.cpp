#include "kernels/core/device.hpp"

namespace lockstep {

void Device::finish() {
  const auto done = make_event(false);
  stream(Lane::compute).record(*done);
  done->wait();
}

void Device::copy_now(void* to, const void* from, size_t bytes) {
  stream(Lane::compute).copy(to, from, bytes);
  finish();
}

}  // namespace lockstep

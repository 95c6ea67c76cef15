#include "kernels/core/device.hpp"

namespace lockstep {

void Device::finish() {
  const auto done = make_event(false);
  stream(Lane::compute).record(*done);
  await(*done);
}

void Device::copy_now(void* to, const void* from, size_t bytes) {
  finish();  // or a copy of memory that is not pinned would wait inside the driver
  stream(Lane::compute).copy(to, from, bytes);
  finish();
}

// Captured, since the host takes longer to launch a short kernel than a GPU to run it.
double Device::milliseconds_for(const Kernel& kernel, const Call& call, int repeats) {
  Stream& compute = stream(Lane::compute);
  const auto start = make_event(true), end = make_event(true);
  const auto replay = capture([&] {
    for (int repeat = 0; repeat < repeats; ++repeat) compute.launch(kernel, call);
  });
  replay();
  compute.record(*start);
  replay();
  compute.record(*end);
  finish();
  return end->milliseconds_since(*start) / repeats;
}

}  // namespace lockstep

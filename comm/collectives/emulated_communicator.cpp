#include <cmath>
#include <thread>

#include "comm/collectives/communicator.hpp"
#include "kernels/core/portable.hpp"
#include "kernels/exchange/hold.cuh"

namespace lockstep {
namespace {

Kernel prepare_hold(Device& device) {
  if (device.kind() == DeviceKind::cpu)
    return {[](const Call& call) { std::this_thread::sleep_for(std::chrono::microseconds(call.buffers.argument)); }};
  // With most of the shared memory, a block leaves no room on its multiprocessor for another or for a product's.
  KernelSource source = source_of(Hold{}, kLinkMultiprocessors, 1024);
  const int capability = device.gpu().capability;
  source.shared_bytes = (capability == 80 || capability == 90 || capability == 100 ? 160 : 96) << 10;
  return device.prepare(source);
}

class EmulatedCommunicator : public Communicator {
 public:
  EmulatedCommunicator(Device& device, const Link& link, int rank_count)
      : Communicator(0, rank_count), link_(link), hold_(prepare_hold(device)) {
    hold_.load();
  }

  void run(const Collective& collective, std::byte* /*data*/, void* stream) override {
    Call call{.stream = stream};
    call.buffers.argument = static_cast<int>(std::min(std::ceil(1e6 * link_.seconds(collective, ranks)), 2e9));
    hold_.run(call);
  }

 private:
  Link link_;
  Kernel hold_;
};

}  // namespace

std::unique_ptr<Communicator> make_emulated_communicator(Device& device, const Link& link, int ranks) {
  return std::make_unique<EmulatedCommunicator>(device, link, ranks);
}

}  // namespace lockstep

#include <nccl.h>

#include <algorithm>
#include <cstdlib>

#include "comm/communicator.hpp"
#include "kernels/cuda/check.hpp"

namespace lockstep {
namespace {

std::string status_text(ncclResult_t status) {
  return fmt::format("{}. {}", ncclGetErrorString(status), ncclGetLastError(nullptr));
}

// NCCL refuses two ranks on one GPU, unless it takes them for different hosts and connects them by sockets.
void pose_as_own_host(const World& world) {
  const bool set = setenv("NCCL_HOSTID", fmt::format("{}-rank-{}", World::host(), world.rank()).c_str(), 1) == 0 &&
                   (world.local_size() < world.size() || setenv("NCCL_SOCKET_IFNAME", "lo", 0) == 0);
  if (!set) fail("cannot set NCCL's environment");
}

class NcclCommunicator : public Communicator {
 public:
  explicit NcclCommunicator(const World& world) {
    ncclUniqueId id{};
    world.together([&] {
      if (world.is_root()) LOCKSTEP_CHECK(ncclGetUniqueId(&id));
    });
    world.broadcast(std::as_writable_bytes(std::span(&id, 1)));
    LOCKSTEP_CHECK(ncclCommInitRank(out(handle_), world.size(), id, world.rank()));
  }

  void all_reduce(std::span<float> values, void* stream) override {
    LOCKSTEP_CHECK(ncclAllReduce(values.data(), values.data(), values.size(), ncclFloat, ncclSum, handle_.get(),
                                 static_cast<cudaStream_t>(stream)));
  }

  void check() override {
    ncclResult_t state = ncclSuccess;
    LOCKSTEP_CHECK(ncclCommGetAsyncError(handle_.get(), &state));
    if (state != ncclSuccess && state != ncclInProgress) fail("NCCL failed: {}", status_text(state));
  }

 private:
  Owned<ncclComm_t, ncclCommDestroy> handle_;
};

}  // namespace

std::unique_ptr<Communicator> make_nccl_communicator(const World& world, bool shares_gpu) {
  if (shares_gpu) pose_as_own_host(world);
  return std::make_unique<NcclCommunicator>(world);
}

std::string nccl_version() {
  int version = 0;
  LOCKSTEP_CHECK(ncclGetVersion(&version));
  return fmt::format("NCCL {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace lockstep

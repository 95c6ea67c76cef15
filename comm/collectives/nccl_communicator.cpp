#include <nccl.h>

#include <algorithm>
#include <cstdlib>

#include "comm/collectives/communicator.hpp"
#include "kernels/core/spec.hpp"
#include "kernels/cuda/check.hpp"

namespace lockstep {
namespace {

std::string status_text(ncclResult_t status) {
  return fmt::format("{}. {}", ncclGetErrorString(status), ncclGetLastError(nullptr));
}

void set_variable(const char* name, const std::string& value, bool overrules_user = true) {
  if (setenv(name, value.c_str(), overrules_user ? 1 : 0) != 0) fail("cannot set {}", name);
}

// NCCL refuses two ranks on one GPU, unless it takes them for different hosts and connects them by sockets.
void pose_as_own_host(const World& world) {
  set_variable("NCCL_HOSTID", fmt::format("{}-rank-{}", World::host(), world.rank()));
  if (world.local_size() == world.size()) set_variable("NCCL_SOCKET_IFNAME", "lo", false);
}

struct Registration {
  ncclComm_t owner = nullptr;
  void* handle = nullptr;
};

// Waits as cudaFree does, since an error can unwind past steps that are under way.
ncclResult_t deregister(Registration registration) {
  if (cudaDeviceSynchronize() != cudaSuccess) return ncclUnhandledCudaError;
  return registration.handle == nullptr ? ncclSuccess : ncclCommDeregister(registration.owner, registration.handle);
}

class NcclCommunicator : public Communicator {
 public:
  explicit NcclCommunicator(const World& world) : Communicator(world.rank(), world.size()) {
    ncclUniqueId id{};
    world.together([&] {
      if (world.is_root()) LOCKSTEP_CHECK(ncclGetUniqueId(&id));
    });
    world.broadcast(std::as_writable_bytes(std::span(&id, 1)));
    ncclConfig_t configuration = NCCL_CONFIG_INITIALIZER;
    configuration.maxCTAs = kLinkMultiprocessors;
    LOCKSTEP_CHECK(ncclCommInitRankConfig(out(handle_), ranks, id, rank, &configuration));
  }

  void run(const Collective& collective, std::byte* data, void* stream) override {
    auto* queue = static_cast<cudaStream_t>(stream);
    const ncclDataType_t type = collective.type == DType::bf16 ? ncclBfloat16 : ncclFloat;
    const size_t part_bytes = collective.bytes() / ranks;
    std::byte* own = data + part_bytes * rank;
    switch (collective.kind) {
      case Collective::Kind::all_reduce:
        LOCKSTEP_CHECK(ncclAllReduce(data, data, collective.count, type, ncclSum, handle_.get(), queue));
        break;
      case Collective::Kind::reduce_scatter:
        LOCKSTEP_CHECK(ncclReduceScatter(data, own, collective.count / ranks, type, ncclSum, handle_.get(), queue));
        break;
      case Collective::Kind::all_gather:
        LOCKSTEP_CHECK(ncclAllGather(own, data, part_bytes, ncclUint8, handle_.get(), queue));
        break;
    }
  }

  // A registered buffer lets NVSwitch and network cards work on it in place, where they can.
  Memory allocate(Device& device, size_t bytes) override {
    void* start = nullptr;
    if (const ncclResult_t status = ncclMemAlloc(&start, bytes); status != ncclSuccess) {
      refuse("NCCL cannot allocate {} of GPU memory; lower train.batch or set train.micro_batch ({})",
             bytes_to_text(bytes), status_text(status));
    }
    Owned<void*, ncclMemFree> memory(start);
    device.stream(Lane::compute).zero(start, bytes);
    device.finish();
    Registration registration{handle_.get()};
    LOCKSTEP_CHECK(ncclCommRegister(handle_.get(), start, bytes, &registration.handle));
    return {static_cast<std::byte*>(memory.release()), [registration](std::byte* registered) {
              Destroyer<deregister>{}(registration);
              Destroyer<ncclMemFree>{}(registered);
            }};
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
  // At each capture NCCL would register our buffers again, by another size. That leaks NVSwitch's few multicast
  // objects, and its records outlive the buffers, so that a later job at the same addresses could sum this one's
  // memory.
  set_variable("NCCL_GRAPH_REGISTER", "0");
  if (shares_gpu) pose_as_own_host(world);
  return std::make_unique<NcclCommunicator>(world);
}

std::string nccl_version() {
  int version = 0;
  LOCKSTEP_CHECK(ncclGetVersion(&version));
  return fmt::format("NCCL {}.{}.{}", version / 10000, version / 100 % 100, version % 100);
}

}  // namespace lockstep

// Linked in place of nccl_communicator.cpp when there is no CUDA toolkit.
#include "comm/collectives/communicator.hpp"
#include "kernels/core/error.hpp"

namespace lockstep {

std::unique_ptr<Communicator> make_nccl_communicator(const World& /*world*/, bool /*shares_gpu*/) {
  fail("built without CUDA");
}

std::string nccl_version() { return "no NCCL"; }

}  // namespace lockstep

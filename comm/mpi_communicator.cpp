#include <thread>

#include "comm/communicator.hpp"
#include "comm/mpi_handle.hpp"

namespace lockstep {
namespace {

class MpiCommunicator : public Communicator {
 public:
  // A blocking call would spin, and take the core from the backward pass that it is meant to overlap.
  void all_reduce(std::span<float> values, void* /*stream*/) override {
    in_pieces(values, [&](float* piece, int count) {
      MPI_Request request = MPI_REQUEST_NULL;
      check_mpi(MPI_Iallreduce(MPI_IN_PLACE, piece, count, MPI_FLOAT, MPI_SUM, ranks_.get(), &request),
                "MPI_Iallreduce");
      for (int done = 0, polls = 1; done == 0; ++polls) {
        check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
        if (done == 0 && polls % kPollsPerNap == 0) std::this_thread::sleep_for(std::chrono::microseconds(20));
      }
    });
  }

 private:
  static constexpr int kPollsPerNap = 16;
  MpiHandle ranks_;
};

}  // namespace

std::unique_ptr<Communicator> make_mpi_communicator() { return std::make_unique<MpiCommunicator>(); }

}  // namespace lockstep

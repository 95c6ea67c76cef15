#include "comm/world/abort.hpp"

#include <atomic>
#include <cstdio>
#include <cstdlib>
#include <thread>

#include "comm/world/launcher.hpp"
#include "comm/world/mpi_handle.hpp"
#include "kernels/system/warnings.hpp"

namespace lockstep {
namespace {

constexpr std::chrono::seconds kAbortDeadline{2};
constexpr std::chrono::milliseconds kTimeToTellPeers{400};  // a few heartbeats

std::atomic<bool> reported = false;

}  // namespace

void print_error(const std::string& message) {
  std::fputs(fmt::format("lockstep: error: {}\n", message).c_str(), stderr);
}

bool failure_is_reported() { return reported; }
void note_failure_reported() { reported = true; }

// NCCL is not aborted: that would let the queued steps finish with sums that are wrong. Exiting ends its kernels.
void abort_job(const std::string& message, ExitCode code, bool host_is_lost) {
  static std::atomic_flag begun;
  if (!begun.test_and_set()) {
    std::thread([=] {
      if (!reported.exchange(true)) print_error(message);
      std::fflush(nullptr);
      if (mpi_is_running()) std::this_thread::sleep_for(kTimeToTellPeers);
      if (host_is_lost) dismiss_mpirun();
      if (mpi_is_running() && MPI_Abort(MPI_COMM_WORLD, code) != MPI_SUCCESS) warn("MPI_Abort failed");
      std::_Exit(code);
    }).detach();
  }
  std::this_thread::sleep_for(kAbortDeadline);
  std::_Exit(code);
}

}  // namespace lockstep

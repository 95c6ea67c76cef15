#include "comm/world/abort.hpp"

#include <algorithm>
#include <atomic>
#include <cstdlib>
#include <thread>

#include "comm/world/launcher.hpp"
#include "comm/world/mpi_handle.hpp"

namespace lockstep {
namespace {

constexpr std::chrono::seconds kAbortDeadline{2};
constexpr std::chrono::milliseconds kTimeToTellPeers{400};  // a few heartbeats

std::atomic<bool> reported = false;

void print_line(const char* kind, const std::string& message) {
  std::fputs(fmt::format("lockstep: {}: {}\n", kind, message).c_str(), stderr);
}

}  // namespace

void print_error(const std::string& message) { print_line("error", message); }
void print_warning(const std::string& message) { print_line("warning", message); }
void print_warnings(std::span<const std::string> messages) { std::ranges::for_each(messages, print_warning); }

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
      if (mpi_is_running() && MPI_Abort(MPI_COMM_WORLD, code) != MPI_SUCCESS) print_warning("MPI_Abort failed");
      std::_Exit(code);
    }).detach();
  }
  std::this_thread::sleep_for(kAbortDeadline);
  std::_Exit(code);
}

}  // namespace lockstep

#pragma once

#include <string>

namespace lockstep {

enum ExitCode { kDone = 0, kFailure = 1, kBadInput = 2, kStopped = 75 };

void print_error(const std::string& message);

// Whether this rank or another has said why the job ends. The failures that follow from that are not printed.
bool failure_is_reported();
void note_failure_reported();

// Prints `message` and ends every rank, from any thread. If printing or MPI hangs, this process ends all the same.
// `host_is_lost`: another host may be out of reach, and mpirun would wait for its daemon without end.
[[noreturn]] void abort_job(const std::string& message, ExitCode code, bool host_is_lost = false);

}  // namespace lockstep

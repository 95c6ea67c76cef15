#pragma once

#include <mpi.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <span>

#include "kernels/core/error.hpp"

namespace lockstep {

inline void check_mpi(int status, const char* call) {
  if (status == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  fail("{} failed: {}", call, MPI_Error_string(status, text.data(), &length) == MPI_SUCCESS ? text.data() : "unknown");
}

inline bool mpi_is_running() {
  int initialized = 0;
  int finalized = 0;
  check_mpi(MPI_Initialized(&initialized), "MPI_Initialized");
  check_mpi(MPI_Finalized(&finalized), "MPI_Finalized");
  return initialized != 0 && finalized == 0;
}

// A private copy of MPI_COMM_WORLD, so that its traffic never matches anyone else's. Errors return as codes.
class MpiHandle {
 public:
  MpiHandle() {
    check_mpi(MPI_Comm_dup(MPI_COMM_WORLD, &handle_), "MPI_Comm_dup");
    check_mpi(MPI_Comm_set_errhandler(handle_, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  }
  // The ranks of `all` that share this host.
  explicit MpiHandle(MPI_Comm all) {
    check_mpi(MPI_Comm_split_type(all, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &handle_), "MPI_Comm_split_type");
  }
  MpiHandle(const MpiHandle&) = delete;
  MpiHandle& operator=(const MpiHandle&) = delete;
  ~MpiHandle() {
    if (MPI_Comm_free(&handle_) != MPI_SUCCESS) std::fputs("lockstep: MPI_Comm_free failed\n", stderr);
  }

  MPI_Comm get() const { return handle_; }

  int rank() const {
    int rank = 0;
    check_mpi(MPI_Comm_rank(handle_, &rank), "MPI_Comm_rank");
    return rank;
  }

  int size() const {
    int size = 0;
    check_mpi(MPI_Comm_size(handle_, &size), "MPI_Comm_size");
    return size;
  }

 private:
  MPI_Comm handle_ = MPI_COMM_NULL;
};

// MPI counts in ints: calls send(first element, count) for pieces that fit.
template <class T, class Send>
void in_pieces(std::span<T> data, Send send) {
  constexpr size_t kPiece = size_t{1} << 28U;
  for (size_t at = 0; at < data.size(); at += kPiece)
    send(&data[at], static_cast<int>(std::min(kPiece, data.size() - at)));
}

}  // namespace lockstep

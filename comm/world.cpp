#include "comm/world.hpp"

#include <unistd.h>

#include <cstdlib>
#include <numeric>

#include "comm/mpi_handle.hpp"

namespace lockstep {
namespace {

bool mpi_is_running() {
  int initialized = 0;
  check_mpi(MPI_Initialized(&initialized), "MPI_Initialized");
  return initialized != 0;
}

// Starting MPI without a launcher spawns a daemon and takes a third of a second, for nothing.
bool was_launched() {
  return std::ranges::any_of(std::array{"OMPI_COMM_WORLD_SIZE", "PMIX_RANK", "PMI_RANK"},
                             [](const char* name) { return std::getenv(name) != nullptr; });
}

// Starts and ends MPI, unless the program has started it itself.
class MpiRuntime {
 public:
  MpiRuntime() : owned_(!mpi_is_running()) {
    int level = 0;
    check_mpi(owned_ ? MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &level) : MPI_Query_thread(&level),
              "MPI_Init_thread");
    if (level < MPI_THREAD_MULTIPLE) fail("MPI must be started with MPI_THREAD_MULTIPLE");
  }
  MpiRuntime(const MpiRuntime&) = delete;
  MpiRuntime& operator=(const MpiRuntime&) = delete;
  ~MpiRuntime() {
    if (owned_ && MPI_Finalize() != MPI_SUCCESS) std::fputs("lockstep: MPI_Finalize failed\n", stderr);
  }

 private:
  bool owned_;
};

}  // namespace

struct World::Session {
  MpiRuntime runtime;
  MpiHandle all;
};

World::World() {
  if (!was_launched() && !mpi_is_running()) return;
  session_ = std::make_unique<Session>();
  rank_ = session_->all.rank();
  size_ = session_->all.size();
  const MpiHandle local(session_->all.get());
  local_rank_ = local.rank();
  local_size_ = local.size();
}

World::~World() = default;

std::string World::host() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "an unnamed host";
}

void World::barrier() const {
  if (size_ > 1) check_mpi(MPI_Barrier(session_->all.get()), "MPI_Barrier");
}

void World::broadcast(std::span<std::byte> data) const {
  if (size_ == 1) return;
  in_pieces(data, [&](std::byte* piece, int count) {
    check_mpi(MPI_Bcast(piece, count, MPI_BYTE, 0, session_->all.get()), "MPI_Bcast");
  });
}

void World::sum(std::span<double> values) const {
  if (size_ == 1) return;
  in_pieces(values, [&](double* piece, int count) {
    check_mpi(MPI_Allreduce(MPI_IN_PLACE, piece, count, MPI_DOUBLE, MPI_SUM, session_->all.get()), "MPI_Allreduce");
  });
}

std::vector<std::string> World::all_gather(const std::string& mine) const {
  if (size_ == 1) return {mine};
  const int length = static_cast<int>(mine.size());
  std::vector<int> lengths(size_);
  check_mpi(MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, session_->all.get()), "MPI_Allgather");
  std::vector<int> starts(size_);
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  std::string joined(starts.back() + lengths.back(), '\0');
  check_mpi(MPI_Allgatherv(mine.data(), length, MPI_CHAR, joined.data(), lengths.data(), starts.data(), MPI_CHAR,
                           session_->all.get()),
            "MPI_Allgatherv");
  std::vector<std::string> all(size_);
  for (int rank = 0; rank < size_; ++rank) all[rank] = joined.substr(starts[rank], lengths[rank]);
  return all;
}

std::vector<float> World::gather(std::span<const float> mine) const {
  if (size_ == 1) return {mine.begin(), mine.end()};
  std::vector<float> all(is_root() ? mine.size() * size_ : 0);
  const int count = static_cast<int>(mine.size());
  check_mpi(MPI_Gather(mine.data(), count, MPI_FLOAT, all.data(), count, MPI_FLOAT, 0, session_->all.get()),
            "MPI_Gather");
  return all;
}

void World::together(const std::function<void()>& work) const {
  constexpr char kBadInput = 'i';
  constexpr char kFailure = 'f';
  std::string outcome;
  try {
    work();
  } catch (const InputError& error) {
    outcome = kBadInput + std::string(error.what());
  } catch (const std::exception& error) {
    outcome = kFailure + std::string(error.what());
  }
  const std::vector<std::string> outcomes = all_gather(outcome);
  const auto first = std::ranges::find_if(outcomes, [](const std::string& text) { return !text.empty(); });
  if (first == outcomes.end()) return;
  std::string message = first->substr(1);
  if (const auto rank = first - outcomes.begin(); rank > 0)
    message += fmt::format(" (seen by rank {} on {})", rank, all_gather(host())[rank]);
  throw SharedError(message, first->front() == kBadInput);
}

void World::abort(int exit_code) const {
  std::fflush(nullptr);
  if (size_ > 1 && MPI_Abort(MPI_COMM_WORLD, exit_code) != MPI_SUCCESS)
    std::fputs("lockstep: MPI_Abort failed\n", stderr);
  std::_Exit(exit_code);
}

}  // namespace lockstep

#include "comm/world/world.hpp"

#include <unistd.h>

#include <algorithm>
#include <numeric>
#include <optional>

#include "comm/world/heartbeat.hpp"
#include "comm/world/launcher.hpp"
#include "comm/world/mpi_handle.hpp"

namespace lockstep {
namespace {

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

// What a world shares with its duplicates.
struct World::Session {
  explicit Session(int rank) : watchdog(rank) {}
  ~Session() {
    heartbeat.reset();
    const Watchdog::Phase leaving(watchdog, kLeaving);
    runtime.reset();
  }

  Watchdog watchdog;
  std::optional<MpiRuntime> runtime;
  std::optional<Heartbeat> heartbeat;
};

World::World() : hosts_{host()} {
  const Launcher launcher = find_launcher();
  session_ = std::make_shared<Session>(launcher.rank);
  // Starting MPI without a launcher spawns a daemon and takes a third of a second, for nothing.
  if (launcher.offers_mpi || mpi_is_running()) {
    watchdog().set_timeout(number_in_environment("LOCKSTEP_JOIN_TIMEOUT", kDefaultTimeout));
    const Watchdog::Phase joining(watchdog(), {"waiting for all ranks to start (LOCKSTEP_JOIN_TIMEOUT)"});
    session_->runtime.emplace();
    all_ = std::make_unique<MpiHandle>();
    rank_ = all_->rank();
    size_ = all_->size();
    const MpiHandle local(all_->get());
    local_rank_ = local.rank();
    local_size_ = local.size();
    hosts_ = all_gather(host());
    if (size_ > 1) session_->heartbeat.emplace(watchdog(), hosts_);
    watchdog().set_timeout(kDefaultTimeout);
  }
  if (size_ == 1 && launcher.size > 1) {
    refuse(
        "the launcher started {} ranks ({}), but MPI sees one, so each would train alone; use the mpirun of {}, or "
        "srun --mpi=pmix",
        launcher.size, launcher.size_variable, mpi_version());
  }
}

World::World(const World& original)
    : session_(original.session_),
      all_(original.all_ ? std::make_unique<MpiHandle>() : nullptr),
      hosts_(original.hosts_),
      rank_(original.rank_),
      size_(original.size_),
      local_rank_(original.local_rank_),
      local_size_(original.local_size_) {}

World::World(std::shared_ptr<Session> session) : session_(std::move(session)), hosts_{host()} {}

World::~World() = default;

World World::duplicate() const { return *this; }

World World::alone() const { return World(session_); }

Watchdog& World::watchdog() const { return session_->watchdog; }

std::string World::mpi_version() {
  std::array<char, MPI_MAX_LIBRARY_VERSION_STRING> text{};
  int length = 0;
  check_mpi(MPI_Get_library_version(text.data(), &length), "MPI_Get_library_version");
  const std::string whole = text.data();
  return whole.substr(0, whole.find_first_of(",\n"));
}

std::string World::host() {
  std::array<char, 256> name{};
  return gethostname(name.data(), name.size() - 1) == 0 ? name.data() : "an unnamed host";
}

void World::barrier() const {
  if (size_ > 1) check_mpi(MPI_Barrier(all_->get()), "MPI_Barrier");
}

void World::sleep_at_barrier() const {
  if (size_ == 1) return;
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(MPI_Ibarrier(all_->get(), &request), "MPI_Ibarrier");
  for (int is_done = 0; is_done == 0; std::this_thread::sleep_for(std::chrono::microseconds(500)))
    check_mpi(MPI_Test(&request, &is_done, MPI_STATUS_IGNORE), "MPI_Test");
}

void World::broadcast(std::span<std::byte> data) const {
  if (size_ == 1) return;
  in_pieces(data, [&](std::byte* piece, int count) {
    check_mpi(MPI_Bcast(piece, count, MPI_BYTE, 0, all_->get()), "MPI_Bcast");
  });
}

void World::sum(std::span<double> values) const {
  if (size_ == 1) return;
  in_pieces(values, [&](double* piece, int count) {
    check_mpi(MPI_Allreduce(MPI_IN_PLACE, piece, count, MPI_DOUBLE, MPI_SUM, all_->get()), "MPI_Allreduce");
  });
}

std::vector<std::string> World::all_gather(const std::string& mine) const {
  if (size_ == 1) return {mine};
  const int length = static_cast<int>(mine.size());
  std::vector<int> lengths(size_);
  check_mpi(MPI_Allgather(&length, 1, MPI_INT, lengths.data(), 1, MPI_INT, all_->get()), "MPI_Allgather");
  std::vector<int> starts(size_);
  std::exclusive_scan(lengths.begin(), lengths.end(), starts.begin(), 0);
  std::string joined(starts.back() + lengths.back(), '\0');
  check_mpi(MPI_Allgatherv(mine.data(), length, MPI_CHAR, joined.data(), lengths.data(), starts.data(), MPI_CHAR,
                           all_->get()),
            "MPI_Allgatherv");
  std::vector<std::string> all(size_);
  for (int rank = 0; rank < size_; ++rank) all[rank] = joined.substr(starts[rank], lengths[rank]);
  return all;
}

std::vector<float> World::gather(std::span<const float> mine) const {
  if (size_ == 1) return {mine.begin(), mine.end()};
  std::vector<float> all(is_root() ? mine.size() * size_ : 0);
  // Rank by rank, since MPI_Gather would count a whole part in an int.
  if (!is_root()) {
    in_pieces(mine, [&](const float* piece, int count) {
      check_mpi(MPI_Send(piece, count, MPI_FLOAT, 0, 0, all_->get()), "MPI_Send");
    });
    return all;
  }
  std::ranges::copy(mine, all.begin());
  for (int from = 1; from < size_; ++from) {
    in_pieces(std::span(all).subspan(from * mine.size(), mine.size()), [&](float* piece, int count) {
      check_mpi(MPI_Recv(piece, count, MPI_FLOAT, from, 0, all_->get(), MPI_STATUS_IGNORE), "MPI_Recv");
    });
  }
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
    message += fmt::format(" (seen by rank {} on {})", rank, host_of(static_cast<int>(rank)));
  throw SharedError(message, first->front() == kBadInput);
}

}  // namespace lockstep

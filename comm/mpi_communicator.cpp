// MPI only moves the data here. Its own nonblocking all-reduce uses one direction of a link at a time and has no bf16.
#include <thread>

#include "comm/communicator.hpp"
#include "comm/mpi_handle.hpp"

namespace lockstep {
namespace {

// Below this, one round in which all ranks get everything beats two in which each sums a part.
constexpr size_t kMostBytesInOneRound = size_t{64} << 10U;

MPI_Datatype element_of(DType type) {
  return size_of(type) == 4 ? MPI_UINT32_T : size_of(type) == 2 ? MPI_UINT16_T : MPI_UINT8_T;
}

// terms [ranks, count] -> sums [count], in float32 and in rank order
template <DType Type>
void add_up(std::byte* terms, int ranks, int count, std::byte* sums) {
  constexpr Layout kElements{Type, 0, 1, 1};
  std::array<float, 1024> run{};
  for (int first = 0; first < count; first += std::ssize(run)) {
    const int length = std::min<int>(run.size(), count - first);
    run.fill(0);
    for (int rank = 0; rank < ranks; ++rank) {
      void* part = kElements.address(terms, rank * count + first, 0);
      for (int i = 0; i < length; ++i) run[i] += kElements.load(part, i);
    }
    for (int i = 0; i < length; ++i) kElements.store(sums, first + i, 0, run[i]);
  }
}

// A blocking call would spin, and take the core from the backward pass that it is meant to overlap.
template <class Start>
void complete(const char* call, Start start) {
  using namespace std::chrono_literals;
  constexpr int kPollsPerNap = 8;
  const auto began = std::chrono::steady_clock::now();
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(start(&request), call);
  for (int done = 0, polls = 1; done == 0; ++polls) {
    check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), call);
    if (done != 0 || polls % kPollsPerNap != 0) continue;
    const auto waited = std::chrono::steady_clock::now() - began;
    std::this_thread::sleep_for(std::clamp<std::chrono::nanoseconds>(waited / 8, 20us, 400us));
  }
}

class MpiCommunicator : public Communicator {
 public:
  explicit MpiCommunicator(const World& world)
      : Communicator(world.rank(), world.size()), starts_(ranks), counts_(ranks) {}

  void run(const Collective& collective, std::byte* data, void* /*stream*/) override {
    using Kind = Collective::Kind;
    if (collective.kind == Kind::all_reduce && collective.bytes() * ranks <= kMostBytesInOneRound)
      return reduce_in_one_round(collective.type, static_cast<int>(collective.count), data);
    for (int part = 0; part < ranks; ++part) {
      starts_[part] = static_cast<int>(collective.count * part / ranks);
      counts_[part] = static_cast<int>(collective.count * (part + 1) / ranks) - starts_[part];
    }
    if (collective.kind != Kind::all_gather) reduce_own_part(collective.type, data);
    if (collective.kind == Kind::reduce_scatter) return;
    complete("MPI_Iallgatherv", [&](MPI_Request* request) {
      return MPI_Iallgatherv(MPI_IN_PLACE, 0, MPI_DATATYPE_NULL, data, counts_.data(), starts_.data(),
                             element_of(collective.type), handle_.get(), request);
    });
  }

 private:
  // Calls `receive` with room for `count` elements of each rank, and sums what it put there.
  template <class Receive>
  void sum_received(DType type, int count, std::byte* sums, Receive receive) {
    received_.resize(std::max(received_.size(), static_cast<size_t>(count) * ranks * size_of(type)));
    receive(received_.data());
    (type == DType::bf16 ? add_up<DType::bf16> : add_up<DType::f32>)(received_.data(), ranks, count, sums);
  }

  void reduce_in_one_round(DType type, int count, std::byte* data) {
    sum_received(type, count, data, [&](std::byte* terms) {
      complete("MPI_Iallgather", [&](MPI_Request* request) {
        return MPI_Iallgather(data, count, element_of(type), terms, count, element_of(type), handle_.get(), request);
      });
    });
  }

  void reduce_own_part(DType type, std::byte* data) {
    const std::vector<int> lengths(ranks, counts_[rank]);
    std::vector<int> places(ranks);
    for (int other = 0; other < ranks; ++other) places[other] = other * counts_[rank];
    sum_received(type, counts_[rank], data + ptrdiff_t{starts_[rank]} * size_of(type), [&](std::byte* terms) {
      complete("MPI_Ialltoallv", [&](MPI_Request* request) {
        return MPI_Ialltoallv(data, counts_.data(), starts_.data(), element_of(type), terms, lengths.data(),
                              places.data(), element_of(type), handle_.get(), request);
      });
    });
  }

  MpiHandle handle_;
  std::vector<int> starts_, counts_;  // of each rank's part
  std::vector<std::byte> received_;
};

}  // namespace

std::unique_ptr<Communicator> make_mpi_communicator(const World& world) {
  return std::make_unique<MpiCommunicator>(world);
}

}  // namespace lockstep

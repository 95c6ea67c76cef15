// MPI only moves bytes here. Its own nonblocking collectives use one direction of a link at a time, and have no bf16.
#include <thread>

#include "comm/collectives/communicator.hpp"
#include "comm/world/mpi_handle.hpp"

namespace lockstep {
namespace {

using Bytes = std::span<std::byte>;

// Below this, one round in which all ranks get everything beats two in which each sums a part.
constexpr size_t kMostBytesInOneRound = size_t{64} << 10U;
// Over TCP, a message this small leaves at once. A larger one awaits an answer, which queues behind the peer's data.
constexpr size_t kMessageBytes = size_t{56} << 10U;

// In float32 and in the order of `terms`, one of which may be `sums`.
template <DType Type>
void add_up(const std::vector<Bytes>& terms, Bytes sums) {
  constexpr Layout kElements{Type, 0, 1, 1};
  const size_t count = sums.size() / size_of(Type);
  std::array<float, 1024> run{};
  for (size_t first = 0; first < count; first += run.size()) {
    const auto length = static_cast<int>(std::min(run.size(), count - first));
    const size_t at = first * size_of(Type);
    run.fill(0);
    for (const Bytes term : terms) {
      for (int i = 0; i < length; ++i) run[i] += kElements.load(&term[at], i);
    }
    for (int i = 0; i < length; ++i) kElements.store(&sums[at], i, 0, run[i]);
  }
}

// A blocking call would spin, and take the core from the backward pass that it is meant to overlap.
void complete(std::vector<MPI_Request>& requests) {
  using namespace std::chrono_literals;
  constexpr int kPollsPerNap = 8;
  const auto began = std::chrono::steady_clock::now();
  for (MPI_Request& request : requests) {
    for (int done = 0, polls = 1; done == 0; ++polls) {
      check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
      if (done != 0 || polls % kPollsPerNap != 0) continue;
      const auto waited = std::chrono::steady_clock::now() - began;
      std::this_thread::sleep_for(std::clamp<std::chrono::nanoseconds>(waited / 4, 20us, 500us));
    }
  }
}

class MpiCommunicator : public Communicator {
 public:
  explicit MpiCommunicator(const World& world) : Communicator(world.rank(), world.size()) {}

  void run(const Collective& collective, std::byte* data, void* /*stream*/) override {
    using Kind = Collective::Kind;
    const Bytes whole(data, collective.bytes());
    // Between two ranks, one round is no more bytes than two.
    if (collective.kind == Kind::all_reduce && (ranks == 2 || whole.size() * ranks <= kMostBytesInOneRound))
      return reduce(collective.type, std::vector(ranks, whole));
    const auto start = [&](int part) { return data + collective.count * part / ranks * size_of(collective.type); };
    std::vector<Bytes> parts(ranks);
    for (int part = 0; part < ranks; ++part) parts[part] = Bytes(start(part), start(part + 1));
    if (collective.kind != Kind::all_gather) reduce(collective.type, parts);
    if (collective.kind != Kind::reduce_scatter) trade(std::vector(ranks, parts[rank]), parts);
  }

 private:
  // Sends each other rank its entry of `outgoing`, and fills its entry of `incoming`.
  void trade(const std::vector<Bytes>& outgoing, const std::vector<Bytes>& incoming) {
    std::vector<MPI_Request> requests;
    const auto post = [&](auto call, const char* name, Bytes bytes, int peer) {
      for (size_t at = 0; at < bytes.size(); at += kMessageBytes) {
        const int length = static_cast<int>(std::min(kMessageBytes, bytes.size() - at));
        check_mpi(call(&bytes[at], length, MPI_BYTE, peer, 0, handle_.get(), &requests.emplace_back()), name);
      }
    };
    for (int distance = 1; distance < ranks; ++distance) {
      const int from = (rank + ranks - distance) % ranks;
      const int to = (rank + distance) % ranks;
      post(MPI_Irecv, "MPI_Irecv", incoming[from], from);
      post(MPI_Isend, "MPI_Isend", outgoing[to], to);
    }
    complete(requests);
  }

  // Leaves the sum over all ranks in this rank's entry of `parts`.
  void reduce(DType type, const std::vector<Bytes>& parts) {
    const Bytes own = parts[rank];
    received_.resize(std::max(received_.size(), own.size() * (ranks - 1)));
    std::vector<Bytes> terms(ranks, own);
    for (int other = 1; other < ranks; ++other)
      terms[(rank + other) % ranks] = Bytes(received_).subspan((other - 1) * own.size(), own.size());
    trade(parts, terms);
    (type == DType::bf16 ? add_up<DType::bf16> : add_up<DType::f32>)(terms, own);
  }

  MpiHandle handle_;
  std::vector<std::byte> received_;
};

}  // namespace

std::unique_ptr<Communicator> make_mpi_communicator(const World& world) {
  return std::make_unique<MpiCommunicator>(world);
}

}  // namespace lockstep

#include "comm/world/heartbeat.hpp"

#include "kernels/system/worker.hpp"

namespace lockstep {
namespace {

constexpr std::chrono::milliseconds kPeriod{100}, kPeriodWhenLeaving{2};

}  // namespace

Heartbeat::Heartbeat(Watchdog& watchdog, std::vector<std::string> hosts) : watchdog_(watchdog) {
  const int rank = ranks_.rank();
  std::vector<int> peers;
  for (int peer = 0, end = rank == 0 ? ranks_.size() : 1; peer < end; ++peer) {
    if (peer == rank) continue;
    peers.push_back(peer);
    links_.push_back({peer});
  }
  watchdog.watch(rank, peers, std::move(hosts));
  thread_ = std::jthread([this](const std::stop_token& stop) { beat(stop); });
}

// A link closes when both ends say in one round that they leave. The root says so only once all others have.
void Heartbeat::beat(const std::stop_token& stop) {
  const bool is_root = ranks_.rank() == 0;
  for (Link& link : links_) send(link, {});
  while (!std::ranges::all_of(links_, &Link::is_closed)) {
    const bool is_done = !nap(stop, kPeriod);
    if (is_done) std::this_thread::sleep_for(kPeriodWhenLeaving);
    Pulse pulse = watchdog_.pulse();
    pulse.is_leaving = is_done && (!is_root || std::ranges::all_of(links_, &Link::peer_is_leaving)) ? 1 : 0;
    for (Link& link : links_) {
      if (link.is_closed || !has_traded(link)) continue;
      link.peer_is_leaving = link.received.is_leaving != 0;
      link.is_closed = link.peer_is_leaving && link.sent.is_leaving != 0;
      if (link.is_closed) {
        watchdog_.release(link.peer);
      } else {
        watchdog_.hear(link.peer, link.received);
        send(link, pulse);
      }
    }
  }
}

void Heartbeat::send(Link& link, const Pulse& pulse) {
  link.sent = pulse;
  check_mpi(MPI_Irecv(&link.received, sizeof(Pulse), MPI_BYTE, link.peer, 0, ranks_.get(), &link.requests[0]),
            "MPI_Irecv");
  check_mpi(MPI_Isend(&link.sent, sizeof(Pulse), MPI_BYTE, link.peer, 0, ranks_.get(), &link.requests[1]), "MPI_Isend");
}

bool Heartbeat::has_traded(Link& link) {
  int done = 0;
  // Open MPI moves messages only after it has looked, so the second look sees what the first one fetched.
  for (int look = 0; look < 2 && done == 0; ++look) {
    if (MPI_Testall(2, link.requests.data(), &done, MPI_STATUSES_IGNORE) != MPI_SUCCESS)
      fail("the connection to rank {} was lost", link.peer);
  }
  return done != 0;
}

}  // namespace lockstep

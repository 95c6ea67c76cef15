#pragma once

#include <string>
#include <thread>
#include <vector>

#include "comm/world/mpi_handle.hpp"
#include "comm/world/watchdog.hpp"

namespace lockstep {

// A thread that trades pulses between the root and every other rank, and hands those that arrive to the watchdog.
class Heartbeat {
 public:
  // Collective. So is the destructor: the pulses go on until all ranks have reached it.
  Heartbeat(Watchdog& watchdog, std::vector<std::string> hosts);

 private:
  // One pulse is under way in each direction, so nothing piles up before a frozen peer.
  struct Link {
    int peer;
    Pulse sent{}, received{};
    std::array<MPI_Request, 2> requests{MPI_REQUEST_NULL, MPI_REQUEST_NULL};
    bool peer_is_leaving = false, is_closed = false;
  };

  void beat(const std::stop_token& stop);
  void send(Link& link, const Pulse& pulse);
  bool has_traded(Link& link);

  Watchdog& watchdog_;
  MpiHandle ranks_;
  std::vector<Link> links_;
  std::jthread thread_;
};

}  // namespace lockstep

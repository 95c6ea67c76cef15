#pragma once

#include <functional>
#include <memory>
#include <span>
#include <stdexcept>
#include <string>
#include <vector>

#include "comm/world/watchdog.hpp"

namespace lockstep {

class MpiHandle;

// Thrown on every rank, with the same message, when a step that they took together failed on any of them.
class SharedError : public std::runtime_error {
 public:
  SharedError(const std::string& message, bool bad_input) : std::runtime_error(message), is_bad_input(bad_input) {}
  bool is_bad_input;
};

// The ranks of this job: those that mpirun or srun started, or this process alone. All buffers are host memory.
class World {
 public:
  // Refuses a launcher whose ranks MPI cannot see.
  World();
  ~World();
  // Collective. The same ranks for another thread: the collectives of the two never mix.
  World duplicate() const;
  // This rank as a job of its own, under the same watchdog.
  World alone() const;

  int rank() const { return rank_; }
  int size() const { return size_; }
  int local_rank() const { return local_rank_; }  // among the ranks on this host
  int local_size() const { return local_size_; }
  bool is_root() const { return rank_ == 0; }
  static std::string host();
  const std::string& host_of(int rank) const { return hosts_.at(rank); }
  Watchdog& watchdog() const;
  static std::string mpi_version();

  void barrier() const;
  // For a long wait, which leaves this rank's core to others.
  void sleep_at_barrier() const;
  void broadcast(std::span<std::byte> data) const;
  // For a string or a vector, which takes the root's size.
  template <class Sequence>
  void broadcast_resizing(Sequence& values) const {
    size_t size = values.size();
    broadcast(std::as_writable_bytes(std::span(&size, 1)));
    values.resize(size);
    broadcast(std::as_writable_bytes(std::span(values)));
  }
  void sum(std::span<double> values) const;
  std::vector<std::string> all_gather(const std::string& mine) const;
  // Every rank's `mine`, all of one size, in rank order on the root. Empty elsewhere.
  std::vector<float> gather(std::span<const float> mine) const;

  // Runs `work`, which must not communicate. If it throws on any rank, all throw the lowest such rank's error.
  void together(const std::function<void()>& work) const;

 private:
  struct Session;

  World(const World& original);
  explicit World(std::shared_ptr<Session> session);

  std::shared_ptr<Session> session_;
  std::unique_ptr<MpiHandle> all_;  // null without MPI
  std::vector<std::string> hosts_;
  int rank_ = 0, size_ = 1, local_rank_ = 0, local_size_ = 1;
};

}  // namespace lockstep

#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace lockstep {

constexpr float kDefaultTimeout = 600, kDoctorsTimeout = 60;  // seconds

// What a rank is busy with, and how many seconds that may take without progress however low the timeout is.
struct Activity {
  const char* name;  // null if no progress is demanded
  double least_patience = 0;
};
constexpr Activity kConnecting{"connecting the ranks", 120}, kRehearsing{"rehearsing the step", 120},
    kDisconnecting{"closing the link", 120}, kPreparing{"starting or ending the run", 1800}, kTraining{"training"},
    kEvaluating{"evaluating"}, kScoring{"scoring", 1800}, kSaving{"saving", 1800}, kLeaving{"shutting MPI down", 10};

// What ranks tell each other several times a second.
struct Pulse {
  int64_t progress = 0;
  int32_t is_overdue = 0, is_leaving = 0;
  int64_t failure_is_reported = 0;
};

// A thread that ends the job when a rank falls silent, or when no rank makes progress. It calls neither MPI nor
// CUDA, so it cannot be stuck with them.
class Watchdog {
 public:
  // Progress is demanded only while one of these lives. They nest.
  class Phase {
   public:
    Phase(Watchdog& watchdog, const Activity& activity) : watchdog_(watchdog), outer_(watchdog.enter(activity)) {}
    Phase(const Phase&) = delete;
    Phase& operator=(const Phase&) = delete;
    ~Phase() { watchdog_.enter(outer_); }

   private:
    Watchdog& watchdog_;
    Activity outer_;
  };

  // While one lives, on any thread, the host waits for its device and so perhaps for a peer. A device never has much
  // queued, so the timeout then holds however patient the phase is.
  class Wait {
   public:
    explicit Wait(Watchdog& watchdog);
    Wait(const Wait&) = delete;
    Wait& operator=(const Wait&) = delete;
    ~Wait();

   private:
    Watchdog& watchdog_;
  };

  explicit Watchdog(int rank);

  void set_timeout(double seconds);
  // All ranks call this equally often, so that the counts show who is behind. Other work calls note_work().
  void note_progress() { progress_.fetch_add(1, std::memory_order_relaxed); }

  // From now on each of `peers` must be heard from. `hosts` has an entry for every rank.
  void watch(int rank, const std::vector<int>& peers, std::vector<std::string> hosts);
  void hear(int peer, const Pulse& pulse);
  void release(int peer);
  Pulse pulse() const;
  // Such as "rank 2 on node7", or empty.
  std::string silent_for(double seconds) const;

 private:
  struct Peer {
    Pulse pulse{};
    double silence = 0;
  };

  Activity enter(const Activity& activity);
  void patrol(const std::stop_token& stop);
  // These need the mutex.
  double seconds_overdue() const;
  std::string name_ranks(const std::vector<int>& ranks) const;
  std::vector<int> silent_peers(double seconds) const;
  std::vector<int> lost_peers() const;
  std::string silence_verdict(const std::vector<int>& lost) const;
  std::string stall_verdict() const;

  std::atomic<int64_t> progress_ = 0;
  mutable std::mutex mutex_;
  int rank_;
  std::vector<std::string> hosts_;
  std::map<int, Peer> peers_;
  Activity activity_{nullptr};
  int waits_ = 0;
  double timeout_ = kDefaultTimeout, idle_ = 0;
  std::jthread thread_;
};

}  // namespace lockstep

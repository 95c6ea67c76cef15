#include "comm/world/watchdog.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <span>
#include <utility>

#include "comm/world/abort.hpp"
#include "kernels/system/work.hpp"
#include "kernels/system/worker.hpp"

namespace lockstep {
namespace {

constexpr std::chrono::milliseconds kPatrolPeriod{50};
constexpr double kLongestCountedGap = 0.5;  // seconds: a job that was suspended as a whole has not hung
constexpr double kMostPatienceInAWait = 5;  // seconds
constexpr size_t kMostRanksNamed = 8;

// Several ranks may see one fault. The lowest speaks first and ends the others before they repeat it.
double turn_to_speak(int rank) { return rank == 0 ? 0 : rank == 1 ? 0.5 : 4; }

}  // namespace

Watchdog::Watchdog(int rank) : rank_(rank), thread_([this](const std::stop_token& stop) { patrol(stop); }) {}

Watchdog::Wait::Wait(Watchdog& watchdog) : watchdog_(watchdog) {
  const std::lock_guard lock(watchdog.mutex_);
  if (watchdog.waits_++ == 0) watchdog.idle_ = 0;
}

Watchdog::Wait::~Wait() {
  const std::lock_guard lock(watchdog_.mutex_);
  --watchdog_.waits_;
}

void Watchdog::set_timeout(double seconds) {
  const std::lock_guard lock(mutex_);
  timeout_ = seconds;
}

Activity Watchdog::enter(const Activity& activity) {
  const std::lock_guard lock(mutex_);
  idle_ = 0;
  return std::exchange(activity_, activity);
}

void Watchdog::watch(int rank, const std::vector<int>& peers, std::vector<std::string> hosts) {
  const std::lock_guard lock(mutex_);
  rank_ = rank;
  hosts_ = std::move(hosts);
  for (const int peer : peers) peers_[peer] = {};
}

void Watchdog::hear(int peer, const Pulse& pulse) {
  const std::lock_guard lock(mutex_);
  peers_[peer] = {pulse};
  if (pulse.failure_is_reported != 0) note_failure_reported();
}

void Watchdog::release(int peer) {
  const std::lock_guard lock(mutex_);
  peers_.erase(peer);
}

Pulse Watchdog::pulse() const {
  const std::lock_guard lock(mutex_);
  return {progress_, seconds_overdue() > 0 ? 1 : 0, 0, failure_is_reported() ? 1 : 0};
}

std::string Watchdog::silent_for(double seconds) const {
  const std::lock_guard lock(mutex_);
  return name_ranks(silent_peers(seconds));
}

void Watchdog::patrol(const std::stop_token& stop) {
  auto last = std::chrono::steady_clock::now();
  for (int64_t seen = 0; nap(stop, kPatrolPeriod);) {
    const auto now = std::chrono::steady_clock::now();
    const double gap = std::min(std::chrono::duration<double>(now - last).count(), kLongestCountedGap);
    last = now;
    std::unique_lock lock(mutex_);
    const int64_t progress = progress_;
    const bool has_worked = work_was_done.exchange(false, std::memory_order_relaxed);
    idle_ = std::exchange(seen, progress) != progress || has_worked ? 0 : idle_ + gap;
    for (auto& entry : peers_) entry.second.silence += gap;
    const std::vector<int> lost = lost_peers();
    const std::string verdict = lost.empty() ? stall_verdict() : silence_verdict(lost);
    const bool host_is_lost = std::ranges::any_of(lost, [&](int rank) { return hosts_[rank] != hosts_[rank_]; });
    lock.unlock();
    if (!verdict.empty()) abort_job(verdict, kFailure, host_is_lost);
  }
}

double Watchdog::seconds_overdue() const {
  if (waits_ > 0) return idle_ - std::max(timeout_, std::min(activity_.least_patience, kMostPatienceInAWait));
  return activity_.name == nullptr ? -1 : idle_ - std::max(timeout_, activity_.least_patience);
}

std::string Watchdog::name_ranks(const std::vector<int>& ranks) const {
  std::vector<std::string> names;
  for (const int rank : std::span(ranks).first(std::min(ranks.size(), kMostRanksNamed)))
    names.push_back(fmt::format("rank {} on {}", rank, hosts_[rank]));
  if (names.size() < ranks.size()) names.push_back(fmt::format("and {} more", ranks.size() - names.size()));
  return fmt::to_string(fmt::join(names, ", "));
}

std::vector<int> Watchdog::silent_peers(double seconds) const {
  std::vector<int> ranks;
  for (const auto& [rank, peer] : peers_) {
    if (peer.silence > seconds) ranks.push_back(rank);
  }
  return ranks;
}

std::vector<int> Watchdog::lost_peers() const {
  // Early enough for the launcher to have ended the job when the timeout is up.
  const double limit = std::max(timeout_ / 2, timeout_ - 10) + turn_to_speak(rank_);
  // With one, those that fell silent at about the same time.
  return silent_peers(limit).empty() ? std::vector<int>{} : silent_peers(limit / 2);
}

std::string Watchdog::silence_verdict(const std::vector<int>& lost) const {
  const bool is_alone = lost.size() + 1 == hosts_.size() && lost.size() > 1;
  return fmt::format("no answer for {:.1f} s from {}: dead, frozen or cut off{}. The same command resumes the run",
                     peers_.at(lost[0]).silence, name_ranks(lost),
                     is_alone ? ", unless " + name_ranks({rank_}) + " is the one cut off" : "");
}

// Only the root hears all ranks, so only it can tell a stall from a wait for one that is still busy.
std::string Watchdog::stall_verdict() const {
  if (seconds_overdue() <= turn_to_speak(rank_) || (rank_ != 0 && !peers_.empty())) return "";
  int64_t least = progress_;
  for (const auto& [rank, peer] : peers_) {
    if (peer.pulse.is_overdue == 0) return "";
    least = std::min(least, peer.pulse.progress);
  }
  std::vector<int> behind;
  if (progress_ == least) behind.push_back(rank_);
  for (const auto& [rank, peer] : peers_) {
    if (peer.pulse.progress == least) behind.push_back(rank);
  }
  const std::string who = peers_.empty()                  ? ""
                          : behind.size() > peers_.size() ? ", with all ranks at the same point"
                                                          : ", with the others waiting for " + name_ranks(behind);
  return fmt::format(
      "no progress for {:.1f} s while {}{}; a disk, a device or a link hangs. If it is only slow, raise train.timeout",
      idle_, activity_.name != nullptr ? activity_.name : "waiting for the device", who);
}

}  // namespace lockstep

#include "runtime/formats/bytes/pipeline.hpp"

#include <algorithm>
#include <condition_variable>
#include <cstdint>
#include <exception>
#include <mutex>
#include <optional>
#include <thread>

#include "comm/threads/cores.hpp"
#include "kernels/system/work.hpp"

namespace lockstep {
namespace {

// More would only wait for the stages that go in turn.
constexpr int kMostThreads = 16;

// Hands the next step of the oldest item that can take one to any free thread. Step 0 fills an item.
class Scheduler {
 public:
  Scheduler(size_t slots, const std::function<bool(size_t)>& next, const std::vector<Stage<const size_t>>& stages)
      : next_(next), stages_(stages), slots_(slots), turns_(stages.size() + 1) {}

  // Works until the stream has ended or so many `items` are through. Returns whether it may go on.
  bool work(size_t items = SIZE_MAX) {
    std::unique_lock lock(mutex_);
    while (oldest_ < std::min(end_, items)) {
      const std::optional<size_t> item = ready_item();
      if (!item) {
        changed_.wait(lock);
        continue;
      }
      slot_of(*item).is_busy = true;
      if (ready_item()) changed_.notify_one();
      advance(*item, lock);
    }
    changed_.notify_all();
    return oldest_ < end_;
  }

  void rethrow() const {
    if (error_) std::rethrow_exception(error_);
  }

 private:
  struct Slot {
    size_t step = 0;
    bool is_busy = false;
  };

  Slot& slot_of(size_t item) { return slots_[item % slots_.size()]; }

  std::optional<size_t> ready_item() {
    for (size_t item = oldest_; item < std::min(end_, oldest_ + slots_.size()); ++item) {
      const auto [step, is_busy] = slot_of(item);
      if (is_busy || step > stages_.size()) continue;
      if (turns_[step] == item || (step > 0 && stages_[step - 1].order == Order::any)) return item;
    }
    return std::nullopt;
  }

  void advance(size_t item, std::unique_lock<std::mutex>& lock) {
    const size_t step = slot_of(item).step;
    bool goes_on = false;
    std::exception_ptr error;
    lock.unlock();
    try {
      if (step > 0) stages_[step - 1].work(item % slots_.size());
      goes_on = step > 0 || next_(item % slots_.size());
      note_work();
    } catch (...) {
      error = std::current_exception();
    }
    lock.lock();
    if (!goes_on && item < end_) {
      end_ = item;
      error_ = error;
    }
    slot_of(item) = {step + 1};
    turns_[step] = item + 1;
    while (oldest_ < end_ && slot_of(oldest_).step > stages_.size()) slot_of(oldest_++) = {};
  }

  const std::function<bool(size_t)>& next_;
  const std::vector<Stage<const size_t>>& stages_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::vector<Slot> slots_;
  std::vector<size_t> turns_;  // the item that each step takes next, if it goes in turn
  size_t oldest_ = 0, end_ = SIZE_MAX;
  std::exception_ptr error_;  // of item `end_`
};

}  // namespace

int pipeline_threads() { return std::clamp(static_cast<int>(current_cores().size()), 1, kMostThreads); }

void run_on_slots(int threads, size_t slots, const std::function<bool(size_t)>& next,
                  const std::vector<Stage<const size_t>>& stages) {
  constexpr size_t kItemsWorthThreads = 2;
  Scheduler scheduler(slots, next, stages);
  if (scheduler.work(kItemsWorthThreads)) {
    std::vector<std::jthread> helpers(threads - 1);
    for (std::jthread& helper : helpers) helper = std::jthread([&] { scheduler.work(); });
    scheduler.work();
  }
  scheduler.rethrow();
}

}  // namespace lockstep

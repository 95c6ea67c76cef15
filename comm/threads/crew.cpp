#include "comm/threads/crew.hpp"

#include <algorithm>
#include <atomic>
#include <deque>
#include <vector>

#include "kernels/system/work.hpp"
#include "kernels/system/worker.hpp"

namespace lockstep {
namespace {

struct Threads {
  std::mutex mutex;
  std::deque<Worker> workers;
  size_t size = 1, turn = 0;
};

Threads& threads() {
  static Threads all;
  return all;
}

}  // namespace

struct Crew::Work::State {
  std::function<void(int)> piece;
  std::atomic<int> next = 0, end = 0;  // an error lowers the end to its piece
  std::mutex mutex;
  std::exception_ptr error;
  std::vector<std::future<void>> shifts;

  ~State() { join(); }

  void join() const {
    for (const auto& shift : shifts) shift.wait();
  }

  void take_pieces() {
    for (int index = next++; index < end; index = next++) {
      try {
        piece(index);
        note_work();
      } catch (...) {
        const std::lock_guard lock(mutex);
        if (index >= end) return;
        end = index;
        error = std::current_exception();
      }
    }
  }
};

void Crew::Work::wait() {
  state_->join();
  if (state_->error) std::rethrow_exception(state_->error);
}

void Crew::set_size(int size) {
  const std::lock_guard lock(threads().mutex);
  threads().size = size;
}

Crew::Work Crew::start(int pieces, std::function<void(int)> piece) {
  Work work;
  work.state_ = std::make_shared<Work::State>();
  Work::State& state = *work.state_;
  state.piece = std::move(piece);
  state.end = pieces;
  Threads& all = threads();
  const std::lock_guard lock(all.mutex);
  while (state.shifts.size() < std::min<size_t>(pieces, all.size)) {
    const size_t worker = all.turn++ % all.size;
    while (all.workers.size() <= worker) all.workers.emplace_back();
    state.shifts.push_back(all.workers[worker].submit([&state] { state.take_pieces(); }));
  }
  return work;
}

}  // namespace lockstep

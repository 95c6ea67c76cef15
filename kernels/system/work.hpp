// Tells long work on the host from a hang.
#pragma once

#include <atomic>

namespace lockstep {

// The watchdog clears this each time it looks.
inline std::atomic<bool> work_was_done = false;

// For each finished piece of work, on any thread. Never for a turn of a loop that waits.
inline void note_work() {
  if (!work_was_done.load(std::memory_order_relaxed)) work_was_done.store(true, std::memory_order_relaxed);
}

}  // namespace lockstep

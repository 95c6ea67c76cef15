#pragma once

#include <chrono>
#include <condition_variable>
#include <deque>
#include <functional>
#include <future>
#include <mutex>
#include <thread>

namespace lockstep {

// A thread that runs tasks in order. It finishes those that are queued before it is destroyed.
class Worker {
 public:
  Worker();
  std::future<void> submit(std::function<void()> task);

 private:
  void serve(const std::stop_token& stop);

  std::mutex mutex_;
  std::condition_variable_any wake_;
  std::deque<std::packaged_task<void()>> tasks_;
  std::jthread thread_;
};

// Sleeps for `time`, or until `stop` is requested. Returns whether to go on.
bool nap(const std::stop_token& stop, std::chrono::milliseconds time);

}  // namespace lockstep

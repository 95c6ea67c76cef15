#include "kernels/system/worker.hpp"

namespace lockstep {

Worker::Worker() : thread_([this](const std::stop_token& stop) { serve(stop); }) {}

std::future<void> Worker::submit(std::function<void()> task) {
  const std::lock_guard lock(mutex_);
  auto result = tasks_.emplace_back(std::move(task)).get_future();
  wake_.notify_one();
  return result;
}

void Worker::serve(const std::stop_token& stop) {
  std::unique_lock lock(mutex_);
  while (wake_.wait(lock, stop, [this] { return !tasks_.empty(); })) {
    auto task = std::move(tasks_.front());
    tasks_.pop_front();
    lock.unlock();
    task();
    lock.lock();
  }
}

bool nap(const std::stop_token& stop, std::chrono::milliseconds time) {
  std::mutex mutex;
  std::unique_lock lock(mutex);
  std::condition_variable_any().wait_for(lock, stop, time, [] { return false; });
  return !stop.stop_requested();
}

}  // namespace lockstep

#pragma once

#include <chrono>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

namespace lockstep {

// What the threads and streams of a rank did when. It keeps spans only while it is open.
class SpanLog {
 public:
  using Clock = std::chrono::steady_clock;

  struct Span {
    std::string track, name;
    Clock::time_point start, end;
  };

  void set_open(bool open) {
    const std::lock_guard lock(mutex_);
    is_open_ = open;
  }

  void add(const char* track, const std::string& name, Clock::time_point start, Clock::time_point end = Clock::now()) {
    const std::lock_guard lock(mutex_);
    if (is_open_) spans_.push_back({track, name, start, end});
  }

  std::vector<Span> spans() const {
    const std::lock_guard lock(mutex_);
    return spans_;
  }

 private:
  mutable std::mutex mutex_;
  bool is_open_ = false;
  std::vector<Span> spans_;
};

}  // namespace lockstep

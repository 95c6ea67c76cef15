#pragma once

#include <exception>
#include <functional>
#include <utility>

#include "runtime/train/events.hpp"

namespace lockstep {

// Calls a user's sink. If that throws, this rank must still keep up with the others, so the error is held and counts
// as a request to stop.
class EventRelay {
 public:
  // `sink` may be null.
  explicit EventRelay(EventSink* sink) : sink_(sink) {}

  template <class Handler, class... Args>
  void send(Handler handler, const Args&... args) {
    if (sink_ == nullptr || error_) return;
    try {
      std::invoke(handler, *sink_, args...);
    } catch (...) {
      error_ = std::current_exception();
    }
  }

  void say(const std::string& text) { send(&EventSink::on_notice, text); }

  bool wants_stop() {
    bool answer = false;
    send([&](EventSink& sink) { answer = sink.wants_stop(); });
    return answer || error_;
  }

  void throw_held_error() {
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
  }

 private:
  EventSink* sink_;
  std::exception_ptr error_;
};

}  // namespace lockstep

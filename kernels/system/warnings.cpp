#include "kernels/system/warnings.hpp"

#include <cstdio>
#include <mutex>
#include <set>
#include <utility>

namespace lockstep {
namespace {

std::mutex handler_mutex;
WarningHandler present_handler;

WarningHandler copy_of_handler() {
  const std::scoped_lock lock(handler_mutex);
  return present_handler;
}

}  // namespace

WarningHandler set_warning_handler(WarningHandler handler) {
  const std::scoped_lock lock(handler_mutex);
  return std::exchange(present_handler, std::move(handler));
}

void warn(const std::string& message) {
  if (const WarningHandler handler = copy_of_handler()) return handler(message);
  std::fputs(("lockstep: warning: " + message + "\n").c_str(), stderr);
}

void warn_of_each(std::span<const std::string> messages) {
  std::set<std::string> said;  // a file that serves two sets gives its notes twice
  for (const std::string& message : messages) {
    if (said.insert(message).second) warn(message);
  }
}

}  // namespace lockstep

#include "launch/console/standard_output.hpp"

#include <atomic>
#include <cerrno>
#include <cstdio>
#include <cstring>

namespace lockstep {
namespace {

constexpr int kUnknownReason = -1;  // of an earlier write that nobody checked

std::atomic<int> first_reason = 0;

}  // namespace

void write_output(std::string_view text) {
  errno = 0;
  if (!text.empty()) std::fwrite(text.data(), 1, text.size(), stdout);
  std::fflush(stdout);
  if (std::ferror(stdout) != 0 && first_reason == 0) first_reason = errno != 0 ? errno : kUnknownReason;
}

std::optional<std::string> output_failure() {
  const int reason = first_reason;
  if (reason == 0) return std::nullopt;
  return reason == kUnknownReason ? "some of it was lost" : std::strerror(reason);
}

}  // namespace lockstep

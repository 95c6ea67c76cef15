#include "launch/cli/output_relay.hpp"

#include <fcntl.h>
#include <poll.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "kernels/core/error.hpp"
#include "launch/console/standard_output.hpp"

namespace lockstep {

OutputRelay::OutputRelay() {
  if (isatty(STDOUT_FILENO) != 0) return;
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail("cannot make a pipe: {}", std::strerror(errno));
  reading_end_.reset(fdopen(ends[0], "rb"));
  writing_end_.reset(fdopen(ends[1], "wb"));
  // It does not wait for the pipe's end, which a frozen process may hold open.
  copier_ = std::jthread([source = ends[0]](const std::stop_token& stop) {
    constexpr int kPollMilliseconds = 20;
    std::array<char, 4096> text{};
    for (bool is_over = false; !is_over;) {
      is_over = stop.stop_requested();
      for (pollfd wanted{source, POLLIN, 0}; poll(&wanted, 1, is_over ? 0 : kPollMilliseconds) > 0;) {
        const ssize_t count = read(source, text.data(), text.size());
        if (count > 0) write_output({text.data(), static_cast<size_t>(count)});
      }
    }
  });
}

int OutputRelay::descriptor() const { return writing_end_ ? fileno(writing_end_.get()) : STDOUT_FILENO; }

}  // namespace lockstep

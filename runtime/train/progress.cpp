#include "runtime/train/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <utility>

#include "runtime/process/standard_output.hpp"

namespace lockstep {
namespace {

constexpr const char* kClearLine = "\r\033[K";

// Open MPI gives its ranks a pseudo-terminal even when its own output goes to a file, so ask the launcher.
bool writes_to_terminal() {
  if (isatty(STDOUT_FILENO) == 0) return false;
  if (std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr) return true;
  std::error_code ignored;
  const std::string output = std::filesystem::read_symlink(fmt::format("/proc/{}/fd/1", getppid()), ignored);
  return output.starts_with("/dev/pts/") || output.starts_with("/dev/tty");
}

std::string clock_text(double seconds) {
  const auto whole = static_cast<int64_t>(seconds);
  return whole < 3600 ? fmt::format("{}:{:02}", whole / 60, whole % 60)
                      : fmt::format("{}:{:02}:{:02}", whole / 3600, whole / 60 % 60, whole % 60);
}

}  // namespace

Progress::Progress(int total_steps, int epochs)
    : total_steps_(total_steps), epochs_(epochs), on_terminal_(writes_to_terminal()) {}

bool Progress::step_done(int step, int epoch, float loss, int examples) {
  constexpr int kBarWidth = 16;
  ++steps_;
  examples_ += examples;
  const auto now = Clock::now();
  if (now - drawn_ < std::chrono::milliseconds(on_terminal_ ? 100 : 5000)) return false;
  drawn_ = now;
  const std::string state =
      fmt::format("loss {:.4g}  {}  {} left", loss, rate(), clock_text(seconds() / steps_ * (total_steps_ - step)));
  if (on_terminal_) {
    const std::string done(int64_t{kBarWidth} * step / total_steps_, '#');
    write_output(fmt::format("{}epoch {}/{} [{:.<{}}] {}", kClearLine, epoch, epochs_, done, kBarWidth, state));
  } else {
    say(fmt::format("step {}/{}  {}", step, total_steps_, state));
  }
  return true;
}

void Progress::say(const std::string& line) const {
  write_output(fmt::format("{}{}\n", on_terminal_ ? kClearLine : "", line));
}

std::string Progress::rate() const {
  return fmt::format("{:.0f} examples/s", static_cast<double>(examples_) / seconds());
}

double Progress::lap_rate() {
  const double now = seconds();
  return static_cast<double>(examples_ - std::exchange(lap_examples_, examples_)) /
         (now - std::exchange(lap_seconds_, now));
}

double Progress::seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

}  // namespace lockstep

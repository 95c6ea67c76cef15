#include "launch/console/progress.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>

#include "launch/console/standard_output.hpp"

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

Progress::Progress(bool is_shown) : is_shown_(is_shown), on_terminal_(writes_to_terminal()) {}

void Progress::on_start(const RunStart& start) {
  run_ = start;
  start_ = drawn_ = Clock::now();
  examples_ = steps_ = 0;
  on_notice(fmt::format("Training on {} x {} in {}: {}{}steps of {}", start.ranks, start.device, start.precision,
                        start.examples > 0 ? fmt::format("{} examples, ", start.examples) : "",
                        start.total_steps > 0 ? fmt::format("{} ", start.total_steps) : "", start.batch));
  if (start.steps_done > 0) on_notice(fmt::format("Resuming from the checkpoint of step {}", start.steps_done));
}

void Progress::on_step(const StepResult& result) {
  constexpr int kBarWidth = 16;
  if (!is_shown_) return;
  ++steps_;
  examples_ += result.examples;
  const auto now = Clock::now();
  if (now - drawn_ < std::chrono::milliseconds(on_terminal_ ? 100 : 5000)) return;
  drawn_ = now;
  std::string state = fmt::format("loss {:.4g}  {}", result.loss, rate());
  if (run_.total_steps > 0)
    state += fmt::format("  {} left", clock_text(seconds() / steps_ * (run_.total_steps - result.step)));
  if (!on_terminal_) return on_notice(fmt::format("{}  {}", step_text(result.step), state));
  if (run_.total_steps == 0) return write_output(fmt::format("{}{}  {}", kClearLine, step_text(result.step), state));
  const std::string done(int64_t{kBarWidth} * result.step / run_.total_steps, '#');
  write_output(
      fmt::format("{}epoch {}/{} [{:.<{}}] {}", kClearLine, result.epoch, run_.epochs, done, kBarWidth, state));
}

void Progress::on_evaluation(const Evaluation& evaluation) {
  using enum Evaluation::Occasion;
  std::string figures;
  for (const auto& [key, value] : evaluation.figures) figures += fmt::format("  {} {:.4g}", key, value);
  if (evaluation.occasion == test_of_last_weights) return on_notice("final" + figures);
  if (evaluation.occasion == test_of_best_weights) return on_notice("best weights" + figures);
  const std::string when = evaluation.occasion == within_epoch
                               ? step_text(evaluation.step)
                               : fmt::format("epoch {}/{}", evaluation.epoch, run_.epochs);
  on_notice(fmt::format("{}  loss {:.4g}{}  {}", when, evaluation.training_loss, figures, rate()));
}

void Progress::on_notice(const std::string& text) {
  if (is_shown_) write_output(fmt::format("{}{}\n", on_terminal_ ? kClearLine : "", text));
}

std::string Progress::step_text(int step) const {
  return run_.total_steps > 0 ? fmt::format("step {}/{}", step, run_.total_steps) : fmt::format("step {}", step);
}

std::string Progress::rate() const {
  return fmt::format("{:.0f} examples/s", static_cast<double>(examples_) / seconds());
}

double Progress::seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

}  // namespace lockstep

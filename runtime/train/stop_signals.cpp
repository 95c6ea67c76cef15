#include "runtime/train/stop_signals.hpp"

#include <array>
#include <atomic>
#include <csignal>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

constexpr std::array kSignals{SIGUSR1, SIGTERM, SIGINT};

std::atomic<bool> has_come = false;
int listeners = 0;
std::array<struct sigaction, kSignals.size()> earlier_actions;

}  // namespace

StopSignals::StopSignals() {
  if (listeners++ > 0) return;
  for (size_t i = 0; i < kSignals.size(); ++i) {
    struct sigaction action {};
    action.sa_handler = [](int /*signal*/) { has_come = true; };
    action.sa_flags = static_cast<int>(SA_RESTART | (kSignals[i] == SIGINT ? SA_RESETHAND : 0));
    if (sigaction(kSignals[i], &action, &earlier_actions[i]) != 0) fail("cannot handle signal {}", kSignals[i]);
  }
}

StopSignals::~StopSignals() {
  if (--listeners > 0) return;
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &earlier_actions[i], nullptr);
  has_come = false;
}

bool StopSignals::have_come() { return has_come; }

}  // namespace lockstep

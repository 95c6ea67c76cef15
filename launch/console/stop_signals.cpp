#include "launch/console/stop_signals.hpp"

#include <array>
#include <atomic>
#include <csignal>

#include "kernels/core/error.hpp"
#include "launch/console/standard_output.hpp"

namespace lockstep {
namespace {

constexpr std::array kSignals{SIGUSR1, SIGTERM, SIGINT, SIGHUP, SIGPIPE};

std::atomic<bool> has_come = false;
int listeners = 0;
std::array<struct sigaction, kSignals.size()> earlier_actions;

}  // namespace

StopSignals::StopSignals() {
  if (listeners++ > 0) return;
  for (size_t i = 0; i < kSignals.size(); ++i) {
    struct sigaction action {};
    // SIGPIPE may be some socket's. If it is standard output's, the write fails, and that asks.
    action.sa_handler = [](int signal) {
      if (signal != SIGPIPE) has_come = true;
    };
    action.sa_flags = static_cast<int>(SA_RESTART | (kSignals[i] == SIGINT ? SA_RESETHAND : 0));
    bool is_handled = sigaction(kSignals[i], nullptr, &earlier_actions[i]) == 0;
    if (kSignals[i] == SIGHUP && earlier_actions[i].sa_handler == SIG_IGN) continue;
    is_handled = is_handled && sigaction(kSignals[i], &action, nullptr) == 0;
    if (!is_handled) fail("cannot handle signal {}", kSignals[i]);
  }
}

StopSignals::~StopSignals() {
  if (--listeners > 0) return;
  for (size_t i = 0; i < kSignals.size(); ++i) sigaction(kSignals[i], &earlier_actions[i], nullptr);
  has_come = false;
}

bool StopSignals::have_come() { return has_come || output_failure(); }
bool StopSignals::were_sent() { return has_come; }

}  // namespace lockstep

#include "runtime/results/chart_style.hpp"

#include <fmt/format.h>

#include <cmath>

namespace lockstep {

double round_step(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  const double needed = least / power;
  return power * (needed <= 1 ? 1 : needed <= 2 ? 2 : needed <= 5 ? 5 : 10);
}

std::string tick_label(double value, double step) {
  if (value == 0) return "0";
  if (step >= 1e5) return fmt::format("{:g}M", value / 1e6);
  return step >= 1e3 ? fmt::format("{:g}k", value / 1e3) : fmt::format("{:g}", value);
}

}  // namespace lockstep

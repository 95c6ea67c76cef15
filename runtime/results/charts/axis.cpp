#include "runtime/results/charts/axis.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

namespace lockstep {
namespace {

constexpr double kSlack = 1e-6;  // of a step, for ends that are round but for rounding

// The smallest of 1, 2 or 5 times a power of ten that is at least `least`.
double round_step(double least) {
  const double power = std::pow(10, std::floor(std::log10(least)));
  const double needed = least / power - kSlack;
  return power * (needed <= 1 ? 1 : needed <= 2 ? 2 : needed <= 5 ? 5 : 10);
}

// In thousands, millions or billions, if ticks are far enough apart.
std::string tick_label(double value, double step) {
  if (value == 0) return "0";
  if (step >= 1e12) return fmt::format("{:g}", value);
  for (const auto& [unit, letter] : {std::pair{1e9, 'G'}, {1e6, 'M'}, {1e3, 'k'}}) {
    if (step >= unit) return fmt::format("{:.12g}{}", value / unit, letter);
  }
  return fmt::format("{:.12g}", value);
}

}  // namespace

Ruler::Ruler(const Axis& axis, double least, double greatest, int intervals)
    : from_(axis.from.value_or(least)),
      to_(std::max(from_, axis.to.value_or(greatest))),
      is_logarithmic_(axis.is_logarithmic) {
  if (axis.names.empty()) {
    is_logarithmic_ ? fit_logarithmic(axis, intervals) : fit_linear(axis, intervals);
    return;
  }
  from_ = -0.5;
  to_ = static_cast<double>(axis.names.size()) - 0.5;
  for (const std::string& name : axis.names) ticks_.push_back({static_cast<double>(ticks_.size()), name});
}

void Ruler::fit_linear(const Axis& axis, int intervals) {
  const double size = std::max(std::abs(from_), std::abs(to_));
  const bool is_flat = !(to_ - from_ > 1e-10 * size);
  if (is_flat) {
    const double margin = size > 0 ? size / 10 : 1;
    from_ -= axis.from ? 0 : margin;
    to_ += margin;
  }
  const double step = round_step((to_ - from_) / intervals);
  if (!axis.from) from_ = std::floor(from_ / step + kSlack) * step;
  if (!axis.to) to_ = std::ceil(to_ / step - kSlack) * step;
  const double first = std::ceil(from_ / step - kSlack);
  for (int i = 0; first + i <= to_ / step + kSlack; ++i)
    ticks_.push_back({(first + i) * step, tick_label((first + i) * step, step)});
}

void Ruler::fit_logarithmic(const Axis& axis, int intervals) {
  const auto first = static_cast<int>(std::floor(std::log10(from_) + kSlack));
  const int last = std::max(first + 1, static_cast<int>(std::ceil(std::log10(to_) - kSlack)));
  if (!axis.from) from_ = std::pow(10, first);
  if (!axis.to) to_ = std::pow(10, last);
  const int stride = (last - first - 1) / intervals + 1;
  for (int exponent = first; exponent <= last; exponent += stride) {
    const double power = std::pow(10, exponent);
    for (int digit = 1; digit < (stride == 1 ? 10 : 2); ++digit) {
      const double value = digit * power;
      if (value >= from_ && value <= to_) ticks_.push_back({value, digit == 1 ? tick_label(power, power) : ""});
    }
  }
}

double Ruler::share_of(double value) const {
  const double inside = std::clamp(value, from_, to_);
  return is_logarithmic_ ? std::log(inside / from_) / std::log(to_ / from_) : (inside - from_) / (to_ - from_);
}

}  // namespace lockstep

#include "runtime/results/charts/histogram.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace lockstep {

Bins Bins::around(std::vector<double> values) {
  constexpr int kMostWholeNumbers = 50;
  constexpr size_t kOneOutlierIn = 200;
  std::erase_if(values, [](double value) { return !std::isfinite(value); });
  if (values.empty()) return {};
  const auto nth = [&](size_t place) {
    std::ranges::nth_element(values, values.begin() + static_cast<ptrdiff_t>(place));
    return values[place];
  };
  const size_t tail = values.size() / kOneOutlierIn;
  const double low = nth(tail), high = nth(values.size() - 1 - tail);
  const double margin = high > low ? (high - low) / 4 : HUGE_VAL;
  const auto [least, greatest] = std::ranges::minmax(values);
  const double from = std::max(least, low - margin), to = std::min(greatest, high + margin);
  if (std::ranges::all_of(values, [](double value) { return value == std::floor(value) && std::abs(value) < 1e15; })) {
    const double first = std::ceil(from), numbers = std::floor(to) - first + 1;
    const double each = std::ceil(numbers / kMostWholeNumbers), count = std::ceil(numbers / each);
    return {first - 0.5, first - 0.5 + count * each, static_cast<int>(count)};
  }
  return to > from ? Bins{from, to} : Bins{from - std::abs(from) / 10, to + std::abs(to) / 10, 1};
}

void Histogram::add(double value, double weight) {
  const double place = (value - bins_.from) / (bins_.to - bins_.from) * bins_.count;
  if (std::isfinite(place)) sums_[static_cast<size_t>(std::clamp(place, 0.0, bins_.count - 1.0))] += weight;
}

std::vector<Series::Point> Histogram::outline() const {
  const double total = std::accumulate(sums_.begin(), sums_.end(), 0.0);
  if (!(total > 0)) return {};
  const double width = (bins_.to - bins_.from) / bins_.count;
  std::vector<Series::Point> points{{bins_.from, 0}};
  for (int bin = 0; bin < bins_.count; ++bin) {
    for (const int edge : {bin, bin + 1}) points.push_back({bins_.from + edge * width, sums_[bin] / total / width});
  }
  points.push_back({bins_.to, 0});
  return points;
}

}  // namespace lockstep

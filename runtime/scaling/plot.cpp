// The charts of scaling.svg.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "runtime/results/charts/chart.hpp"
#include "runtime/scaling/report.hpp"

namespace lockstep {
namespace {

using Style = Series::Style;

// At the places of an axis with names.
template <class Row, class Figure>
std::vector<Series::Point> each(const std::vector<Row>& rows, Figure figure) {
  std::vector<Series::Point> points;
  points.reserve(rows.size());
  for (const Row& row : rows) points.push_back({static_cast<double>(points.size()), std::invoke(figure, row)});
  return points;
}

Axis ranks_of(const Scaling& scaling) {
  Axis axis{"ranks"};
  for (const Measurement& point : scaling.strong) axis.names.push_back(std::to_string(point.ranks));
  return axis;
}

Chart throughput(const Scaling& scaling) {
  const auto ideal = [&](const Measurement& point) { return point.examples_per_s / efficiency(scaling.strong, point); };
  return {"Throughput",
          ranks_of(scaling),
          {"examples per second", 0},
          {{"ideal", each(scaling.strong, ideal), Series::kGrey, Style::dashed},
           {"strong", each(scaling.strong, &Measurement::examples_per_s), 0, Style::marked},
           {"weak", each(scaling.weak, &Measurement::examples_per_s), 1, Style::marked}}};
}

Chart step_parts(const Scaling& scaling) {
  constexpr double kBar = 0.3;
  Series compute{"compute", {}, 0, Style::boxes}, hidden{"hidden", {}, 2, Style::boxes},
      exposed{"exposed", {}, 1, Style::boxes};
  for (double place = 0; const Measurement& point : scaling.strong) {
    const double end = std::max(point.alone_ms, point.hidden_ms);
    compute.points.insert(compute.points.end(), {{place - kBar, 0}, {place, point.alone_ms}});
    hidden.points.insert(hidden.points.end(), {{place, end - point.hidden_ms}, {place + kBar, end}});
    exposed.points.insert(exposed.points.end(), {{place, end}, {place + kBar, end + point.exposed_ms}});
    ++place;
  }
  return {"A step, strong scaling", ranks_of(scaling), {"ms", 0}, {compute, hidden, exposed}};
}

Chart bandwidth(const Measurement& point) {
  Chart chart{fmt::format("The link on {} ranks, latency {:.0f} us", point.ranks, point.link.latency_us),
              {"bytes"},
              {"bus GB/s", 0}};
  for (int color = 0; const auto& [name, sweep] : kSweeps) {
    chart.series.push_back({name, each(point.*sweep, &SizeTiming::bus_gb_per_s), color++, Style::marked});
    chart.x.names.resize(std::max(chart.x.names.size(), (point.*sweep).size()));
  }
  for (size_t place = 0; place < chart.x.names.size(); place += 2) {
    const int powers = static_cast<int>(std::log2(kLeastSweptBytes) + 2 * place);
    constexpr std::array kUnits{"", "K", "M"};
    chart.x.names[place] = fmt::format("{}{}", 1 << powers % 10, kUnits.at(powers / 10));
  }
  return chart;
}

}  // namespace

std::string to_svg(const Scaling& scaling) {
  const Measurement& largest = scaling.strong.back();
  return svg_file(std::array{throughput(scaling), step_parts(scaling), bandwidth(largest)}, caption_of(largest));
}

}  // namespace lockstep

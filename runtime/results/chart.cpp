#include "runtime/results/chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "runtime/formats/words/names.hpp"
#include "runtime/results/chart_style.hpp"

namespace lockstep {
namespace {

constexpr double kLeft = 62, kRight = 500, kTop = 10, kBottom = 280;

// Runs from one round number to another.
class Axis {
 public:
  Axis(double least, double greatest, double from, double to) : from_(from), to_(to) {
    const double range =
        greatest > least ? std::max(greatest - least, 1e-4 * std::abs(greatest)) : std::max(std::abs(least), 1.0);
    step_ = round_step(range / 6);
    first_ = std::floor(least / step_ + 1e-6);
    steps_ = std::max(1, static_cast<int>(std::ceil(greatest / step_ - 1e-6) - first_));
  }

  int steps() const { return steps_; }
  double tick(int index) const { return (first_ + index) * step_; }
  double pixel(double value) const { return from_ + (to_ - from_) * (value / step_ - first_) / steps_; }
  std::string label(int index) const { return tick_label(tick(index), step_); }

 private:
  double from_, to_, step_, first_;
  int steps_;
};

bool is_drawable(const Series::Point& point) { return std::isfinite(point.x) && std::isfinite(point.y); }

std::string grid(const Axis& x, const Axis& y) {
  std::string svg;
  for (int i = 0; i <= x.steps(); ++i) {
    svg += fmt::format(
        R"(<path class="grid" d="M{0:.1f} {1}V{2}"/><text x="{0:.1f}" y="{3}" text-anchor="middle">{4}</text>)",
        x.pixel(x.tick(i)), kTop, kBottom, kBottom + 16, x.label(i));
  }
  for (int i = 0; i <= y.steps(); ++i) {
    svg += fmt::format(
        R"(<path class="grid" d="M{1} {0:.1f}H{2}"/><text x="{3}" y="{0:.1f}" dy="4" text-anchor="end">{4}</text>)",
        y.pixel(y.tick(i)), kLeft, kRight, kLeft - 6, y.label(i));
  }
  return svg;
}

std::string stroke(const Series& series, const std::string& points) {
  const char* color = kColors[series.color % kColors.size()];
  const bool is_area = series.style == Series::Style::area;
  return fmt::format(R"(<polyline points="{}" stroke="{}" stroke-width="{}" fill="{}" fill-opacity=".25"{}/>)", points,
                     color, is_area ? 0 : 1.8, is_area ? color : "none",
                     series.style == Series::Style::dashed ? R"( stroke-dasharray="5 3")" : "");
}

std::string drawn(const Series& series, const Axis& x, const Axis& y) {
  constexpr size_t kMostMarks = 60;
  std::string points;
  std::string marks;
  Series::Point last{-1, -1};
  for (const Series::Point& point : series.points) {
    const Series::Point at{x.pixel(point.x), y.pixel(point.y)};
    if (!is_drawable(at) || std::hypot(at.x - last.x, at.y - last.y) < 0.5) continue;
    last = at;
    points += fmt::format("{:.1f},{:.1f} ", at.x, at.y);
    if (series.points.size() > (series.style == Series::Style::marked ? kMostMarks : 1)) continue;
    marks += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="2.5" fill="{}"><title>{:g}: {:.4g}</title></circle>)",
                         at.x, at.y, kColors[series.color % kColors.size()], point.x, point.y);
  }
  return stroke(series, points) + marks;
}

}  // namespace

std::string Chart::html() const {
  Series::Point least{HUGE_VAL, starts_at_zero ? 0 : HUGE_VAL};
  Series::Point greatest{-HUGE_VAL, -HUGE_VAL};
  for (const Series& line : series) {
    for (const Series::Point& point : line.points) {
      if (!is_drawable(point)) continue;
      least = {std::min(least.x, point.x), std::min(least.y, point.y)};
      greatest = {std::max(greatest.x, point.x), std::max(greatest.y, point.y)};
    }
  }
  if (!is_drawable(greatest)) return "";
  const Axis x(least.x, greatest.x, kLeft, kRight);
  const Axis y(least.y, greatest.y, kBottom, kTop);
  std::string svg = grid(x, y);
  std::string legend;
  for (const Series& line : series) {
    if (line.points.empty()) continue;
    svg += drawn(line, x, y);
    legend += fmt::format(R"(<span><svg width="22" height="10">{}</svg> {}</span> )",
                          stroke(line, line.style == Series::Style::area ? "0,0 22,0 22,10 0,10" : "0,5 22,5"),
                          html_escaped(line.label));
  }
  return fmt::format(R"svg(<figure><h2>{0}</h2><svg viewBox="0 0 520 320" role="img" aria-label="{0}">{1}
<text x="281" y="314" text-anchor="middle">{2}</text><text transform="translate(11 145) rotate(-90)" text-anchor="middle">{3}</text>
</svg><figcaption>{4}</figcaption></figure>
)svg",
                     html_escaped(title), svg, html_escaped(x_label), html_escaped(y_label), legend);
}

std::string html_escaped(std::string_view text) {
  std::string safe;
  for (const char letter : as_utf8(text)) {
    const bool is_markup = std::string_view("&<>\"'").find(letter) != std::string_view::npos;
    safe += is_markup ? fmt::format("&#{};", int{letter}) : std::string(1, letter);
  }
  return safe;
}

}  // namespace lockstep

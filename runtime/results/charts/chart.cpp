#include "runtime/results/charts/chart.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

using Point = Series::Point;
using Style = Series::Style;

constexpr double kWidth = 380, kTop = 8, kRight = kWidth - 16, kLineHeight = 17;
constexpr double kLetterWidth = 7;  // generous, since fonts differ
constexpr size_t kLongestLabel = 48;
constexpr int kColors = 10;

bool is_drawable(const Point& point) { return std::isfinite(point.x) && std::isfinite(point.y); }

bool starts_a_letter(char byte) { return (static_cast<unsigned char>(byte) & 0xC0U) != 0x80; }

double width_of(std::string_view text) {
  return kLetterWidth * static_cast<double>(std::ranges::count_if(text, starts_a_letter));
}

// Loses its middle, since labels often differ only in their ends.
std::string shortened(std::string_view words, size_t most) {
  std::string text = as_utf8(words);
  std::vector<size_t> starts;
  for (size_t i = 0; i < text.size(); ++i) {
    if (starts_a_letter(text[i])) starts.push_back(i);
  }
  if (starts.size() <= most) return text;
  return text.substr(0, starts[most / 2]) + "…" + text.substr(starts[starts.size() - (most - 1) / 2]);
}

std::string text_at(Point at, std::string_view words, const char* anchor) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", at.x, at.y, anchor,
                     html_escaped(words));
}

std::string class_of(const Series& series) {
  constexpr std::array kStyles{"line", "line dashed", "line", "area", "dots", "boxes", "line dashed"};
  return fmt::format(R"(class="{} c{}")", kStyles.at(static_cast<size_t>(series.style)), series.color % kColors);
}

double widest_label(const Ruler& ruler) {
  double widest = 0;
  for (const Ruler::Tick& tick : ruler.ticks()) widest = std::max(widest, width_of(tick.label));
  return widest;
}

// The corners of the box around all points.
std::pair<Point, Point> bounds_of(const Chart& chart) {
  Point least{HUGE_VAL, HUGE_VAL}, greatest{-HUGE_VAL, -HUGE_VAL};
  for (const Series& series : chart.series) {
    for (const Point& point : series.points) {
      if (!is_drawable(point) || series.style == Style::vertical) continue;
      least = {std::min(least.x, point.x), std::min(least.y, point.y)};
      greatest = {std::max(greatest.x, point.x), std::max(greatest.y, point.y)};
    }
  }
  return {least, greatest};
}

class Drawing {
 public:
  // Of a chart that has points within those corners.
  Drawing(const Chart& chart, const Point& least, const Point& greatest)
      : x_(chart.x, least.x, greatest.x, 6),
        y_(chart.y, least.y, greatest.y, chart.plot_height > 150 ? 6 : 4),
        left_(std::max(52.0, widest_label(y_) + 30)),
        bottom_(kTop + chart.plot_height),
        height_(bottom_ + 42) {
    add_axes(chart);
    for (const Series& series : chart.series) add(series);
    add_legend(chart);
  }

  const std::string& svg() const { return svg_; }
  double height() const { return height_; }

 private:
  Point pixel(const Point& point) const {
    return {left_ + (kRight - left_) * x_.share_of(point.x), bottom_ - (bottom_ - kTop) * y_.share_of(point.y)};
  }

  void add_axes(const Chart& chart) {
    const bool has_names = !chart.x.names.empty();
    const auto letters = static_cast<size_t>((kRight - left_) / kLetterWidth) / std::max<size_t>(x_.ticks().size(), 1);
    double free_from = 0;
    for (const auto& [value, whole] : x_.ticks()) {
      const double x = pixel({value, 0}).x;
      if (!has_names) svg_ += fmt::format(R"(<path class="grid" d="M{:.1f} {}V{}"/>)", x, kTop, bottom_);
      const std::string label = has_names ? shortened(whole, std::max<size_t>(letters, 6)) : whole;
      const double reach = width_of(label) / 2;
      if (label.empty() || x - reach < free_from || x + reach > kWidth + 4) continue;
      svg_ += text_at({x, bottom_ + 16}, label, "middle");
      free_from = x + reach + 2;
    }
    for (const auto& [value, label] : y_.ticks()) {
      const double y = pixel({0, value}).y;
      svg_ +=
          fmt::format(R"(<path class="grid{}" d="M{} {:.1f}H{}"/>)", label.empty() ? " minor" : "", left_, y, kRight);
      if (!label.empty()) svg_ += text_at({left_ - 6, y + 4}, label, "end");
    }
    svg_ += fmt::format(R"(<path class="frame" d="M{} {}V{}H{}"/>)", left_, kTop, bottom_, kRight);
    if (chart.x.label.empty()) height_ -= kLineHeight;
    svg_ += text_at({(left_ + kRight) / 2, bottom_ + 33}, shortened(chart.x.label, kLongestLabel), "middle");
    svg_ += fmt::format(R"svg(<g transform="rotate(-90)">{}</g>)svg",
                        text_at({-(kTop + bottom_) / 2, 12}, chart.y.label, "middle"));
  }

  void add(const Series& series) {
    if (series.style != Style::dots && series.style != Style::boxes && series.style != Style::vertical)
      return add_line(series);
    std::string path;
    for (size_t i = 0; i < series.points.size(); i += series.style == Style::boxes ? 2 : 1) {
      if (!is_drawable(series.points[i])) continue;
      const Point at = pixel(series.points[i]);
      if (series.style == Style::boxes) {
        const Point to = pixel(series.points.at(i + 1));
        path += fmt::format("M{0:.1f} {1:.1f}H{2:.1f}V{3:.1f}H{0:.1f}z", at.x, at.y, to.x, to.y);
      } else if (series.style == Style::dots) {
        path += fmt::format("M{:.1f} {:.1f}h0", at.x, at.y);
      } else {
        path += fmt::format("M{:.1f} {}V{}", at.x, kTop, bottom_);
      }
    }
    svg_ += fmt::format(R"(<path {} d="{}"/>)", class_of(series), path);
  }

  void add_line(const Series& series) {
    const bool has_marks = series.points.size() <= (series.style == Style::marked ? 60 : 1);
    std::string points, marks;
    Point last{-1, -1};
    for (const Point& point : series.points) {
      if (!is_drawable(point)) continue;
      const Point at = pixel(point);
      if (std::abs(at.x - last.x) + std::abs(at.y - last.y) < 0.8) continue;
      last = at;
      points += fmt::format("{:.1f},{:.1f} ", at.x, at.y);
      if (!has_marks) continue;
      marks += fmt::format(R"(<circle class="c{}" cx="{:.1f}" cy="{:.1f}" r="2.5"><title>{:.4g}</title></circle>)",
                           series.color % kColors, at.x, at.y, point.y);
    }
    if (!points.empty()) svg_ += fmt::format(R"(<polyline {} points="{}"/>{})", class_of(series), points, marks);
  }

  void add_legend(const Chart& chart) {
    double x = kWidth;
    for (const Series& series : chart.series) {
      if (series.label.empty() || std::ranges::none_of(series.points, is_drawable)) continue;
      const std::string label = shortened(series.label, kLongestLabel);
      const double width = 24 + width_of(label);
      if (x + width > kWidth) {
        x = 4;
        height_ += kLineHeight;
      }
      const bool is_filled = series.style == Style::area || series.style == Style::boxes;
      const char* shape = is_filled ? "m0-5h18v10h-18z" : series.style == Style::dots ? "m4 0h0m5 0h0m5 0h0" : "h18";
      svg_ += fmt::format(R"(<path {} d="M{:.1f} {}{}"/>)", class_of(series), x, height_ - 9, shape);
      svg_ += text_at({x + 23, height_ - 5}, label, "start");
      x += width + 11;
    }
  }

  Ruler x_, y_;
  double left_, bottom_, height_;
  std::string svg_;
};

std::optional<Drawing> drawing_of(const Chart& chart) {
  const auto [least, greatest] = bounds_of(chart);
  return is_drawable({greatest.x - least.x, greatest.y - least.y}) ? std::optional(Drawing(chart, least, greatest))
                                                                   : std::nullopt;
}

}  // namespace

std::string Chart::html() const {
  const std::optional<Drawing> drawing = drawing_of(*this);
  if (!drawing) return "";
  return fmt::format(R"(<figure><h3>{0}</h3><svg viewBox="0 0 {1} {2}" role="img" aria-label="{0}">{3}</svg></figure>)"
                     "\n",
                     html_escaped(title), kWidth, drawing->height(), drawing->svg());
}

// The first six colours are Okabe and Ito's, which stay apart under colour blindness.
std::string_view chart_style_sheet() {
  return R"(
text { font-size: 12px; fill: currentColor } circle, .area, .boxes { fill: currentColor } .area { fill-opacity: .3 }
.grid, .frame { fill: none; stroke: #888 } .grid { stroke-opacity: .3 } .minor { stroke-opacity: .12 }
.line { fill: none; stroke: currentColor; stroke-width: 1.6; stroke-linejoin: round } .dashed { stroke-dasharray: 5 3 }
.dots { stroke: currentColor; stroke-width: 3; stroke-linecap: round; stroke-opacity: .55 }
.c0 { color: #0072b2 } .c1 { color: #d55e00 } .c2 { color: #009e73 } .c3 { color: #cc79a7 } .c4 { color: #e69f00 }
.c5 { color: #56b4e9 } .c6 { color: #7a4fb5 } .c7 { color: #a3a300 } .c8 { color: #8c564b } .c9 { color: #888 }
@media (prefers-color-scheme: dark) {
  .c0 { color: #3d9bf0 } .c1 { color: #f07828 } .c5 { color: #a5e3f7 } .c6 { color: #a585e0 } .c8 { color: #b98a7a }
}
)";
}

std::string svg_file(std::span<const Chart> charts, std::span<const std::string> caption) {
  constexpr double kMargin = 16, kTitleHeight = 40;
  std::string svg;
  double width = kMargin, height = 0;
  for (const Chart& chart : charts) {
    const std::optional<Drawing> drawing = drawing_of(chart);
    if (!drawing) continue;
    svg += fmt::format(R"svg(<g transform="translate({} {})"><text class="title" y="-10">{}</text>{}</g>)svg"
                       "\n",
                       width, kTitleHeight, html_escaped(chart.title), drawing->svg());
    width += kWidth + kMargin;
    height = std::max(height, kTitleHeight + drawing->height() + 8);
  }
  for (const std::string& line : caption) {
    height += kLineHeight;
    svg += text_at({kMargin, height}, line, "start") + "\n";
    width = std::max(width, width_of(line) + 2 * kMargin);
  }
  return fmt::format(R"(<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {0} {1}" font-family="sans-serif">
<style>svg {{ color: #111 }} rect {{ fill: #fff }} .title {{ font-size: 14px; font-weight: bold }}
@media (prefers-color-scheme: dark) {{ svg {{ color: #eee; background: #121212 }} rect {{ fill: #121212 }} }}{2}</style>
<rect width="{0}" height="{1}"/>
{3}</svg>
)",
                     width, height + kMargin, chart_style_sheet(), svg);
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

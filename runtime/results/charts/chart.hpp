// Charts as SVG: within a page, or side by side in a file of their own.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/results/charts/axis.hpp"

namespace lockstep {

struct Series {
  struct Point {
    double x, y;
  };
  enum class Style {
    line,
    dashed,
    marked,  // a line with a dot at each point, if they are few
    area,
    dots,
    boxes,     // each two points are opposite corners
    vertical,  // a dashed line across the chart, at each point's x
  };
  static constexpr int kGrey = 9;

  std::string label;          // in the legend, unless it is empty
  std::vector<Point> points;  // those that are not finite are left out
  int color = 0;
  Style style = Style::line;
};

struct Chart {
  std::string title;
  Axis x{}, y{};
  std::vector<Series> series{};
  double plot_height = 230;

  // A <figure>, or nothing if there are no points. The page needs the style sheet below.
  std::string html() const;
};

std::string_view chart_style_sheet();

std::string svg_file(std::span<const Chart> charts, std::span<const std::string> caption);

std::string html_escaped(std::string_view text);

}  // namespace lockstep

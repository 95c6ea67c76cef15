// Line charts as HTML with inline SVG.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace lockstep {

struct Series {
  struct Point {
    double x, y;
  };
  enum class Style { line, dashed, area, marked };

  std::string label;
  std::vector<Point> points;  // those that are not finite are left out
  int color = 0;
  Style style = Style::line;
};

struct Chart {
  std::string title, x_label, y_label;
  std::vector<Series> series{};
  bool starts_at_zero = false;

  // A <figure>, or nothing if there are no points.
  std::string html() const;
};

std::string html_escaped(std::string_view text);

}  // namespace lockstep

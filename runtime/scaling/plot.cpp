// Three panels side by side, over a caption.
#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "runtime/results/chart.hpp"
#include "runtime/results/chart_style.hpp"
#include "runtime/scaling/report.hpp"

namespace lockstep {
namespace {

constexpr double kPanelWidth = 380, kPanelHeight = 340, kLineHeight = 18;
constexpr double kLeft = 64, kRight = 356, kTop = 64, kBottom = 290;
constexpr const char *kBlue = kColors[0], *kOrange = kColors[1], *kGreen = kColors[2], *kGrey = kColors[6];

class Panel {
 public:
  // The vertical axis runs from 0 to at least `greatest`; the horizontal one has a place for each of `labels`.
  Panel(const char* title, const char* x_name, const std::vector<std::string>& labels, double greatest)
      : places_(static_cast<double>(labels.size())) {
    const double tick = round_step(greatest / 4);
    const int ticks = static_cast<int>(std::ceil(greatest / tick));
    top_ = ticks * tick;
    text(kLeft, 24, title, R"(font-size="14" font-weight="bold")");
    for (int index = 0; index <= ticks; ++index) {
      svg_ += fmt::format(R"(<path d="M{} {:.1f}H{}" stroke="#ddd"/>)", kLeft, y(index * tick), kRight);
      text(kLeft - 6, y(index * tick) + 4, tick_label(index * tick, tick), R"(text-anchor="end")");
    }
    for (size_t index = 0; index < labels.size(); ++index) text(x(index), kBottom + 18, labels[index], kCentred);
    text((kLeft + kRight) / 2, kBottom + 38, x_name, kCentred);
  }

  void line(const char* name, const char* colour, const std::vector<double>& values) {
    if (values.empty()) return;
    std::string points;
    for (size_t index = 0; index < values.size(); ++index) {
      points += fmt::format("{:.1f},{:.1f} ", x(index), y(values[index]));
      svg_ += fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="3" fill="{}"/>)", x(index), y(values[index]), colour);
    }
    svg_ += fmt::format(R"(<polyline points="{}" fill="none" stroke="{}" stroke-width="2"/>)", points, colour);
    legend(name, colour);
  }

  // From `from` up to `to`, between two shares of the place's width from its centre.
  void bar(size_t place, double left, double right, double from, double to, const char* colour) {
    const double width = (kRight - kLeft) / places_;
    svg_ += fmt::format(R"(<rect x="{:.1f}" y="{:.1f}" width="{:.1f}" height="{:.1f}" fill="{}"/>)",
                        x(place) + left * width, y(to), (right - left) * width, y(from) - y(to), colour);
  }

  void legend(const std::string& name, const char* colour) {
    svg_ += fmt::format(R"(<rect x="{}" y="36" width="10" height="10" fill="{}"/>)", legend_end_, colour);
    text(legend_end_ + 14, 45, name, "");
    legend_end_ += 26 + 6.5 * static_cast<double>(name.size());
  }

  std::string at(int column) const {
    return fmt::format("<g transform=\"translate({} 0)\">{}</g>\n", column * kPanelWidth, svg_);
  }

 private:
  static constexpr const char* kCentred = R"(text-anchor="middle")";

  double x(size_t place) const { return kLeft + (static_cast<double>(place) + 0.5) / places_ * (kRight - kLeft); }
  double y(double value) const { return kBottom - value / top_ * (kBottom - kTop); }
  void text(double left, double base, const std::string& words, const char* style) {
    svg_ += fmt::format(R"(<text x="{:.1f}" y="{:.1f}" {}>{}</text>)", left, base, style, words);
  }

  double places_, top_ = 1, legend_end_ = kLeft;
  std::string svg_;
};

template <class Row, class Figure>
auto each(const std::vector<Row>& rows, Figure figure) {
  std::vector<std::decay_t<std::invoke_result_t<Figure, const Row&>>> values(rows.size());
  std::ranges::transform(rows, values.begin(), figure);
  return values;
}

std::vector<std::string> rank_labels(const Scaling& scaling) {
  return each(scaling.strong, [](const Measurement& point) { return std::to_string(point.ranks); });
}

Panel throughput(const Scaling& scaling) {
  const auto strong = each(scaling.strong, &Measurement::examples_per_s);
  const auto weak = each(scaling.weak, &Measurement::examples_per_s);
  const auto ideal = each(scaling.strong, [&](const Measurement& point) {
    return point.examples_per_s / efficiency(scaling.strong, point);
  });
  Panel panel("Examples per second", "ranks", rank_labels(scaling),
              std::max({ideal.back(), std::ranges::max(strong), weak.empty() ? 0 : std::ranges::max(weak)}));
  panel.line("ideal", kGrey, ideal);
  panel.line("strong", kBlue, strong);
  panel.line("weak", kOrange, weak);
  return panel;
}

Panel step_parts(const Scaling& scaling) {
  const auto tops = each(scaling.strong, [](const Measurement& point) {
    return std::max(point.alone_ms, point.hidden_ms) + point.exposed_ms;
  });
  Panel panel("A step in ms, strong scaling", "ranks", rank_labels(scaling), std::ranges::max(tops));
  for (size_t place = 0; const Measurement& point : scaling.strong) {
    const double end = std::max(point.alone_ms, point.hidden_ms);
    panel.bar(place, -0.3, 0, 0, point.alone_ms, kBlue);
    panel.bar(place, 0, 0.3, end - point.hidden_ms, end, kGreen);
    panel.bar(place++, 0, 0.3, end, end + point.exposed_ms, kOrange);
  }
  panel.legend("compute", kBlue);
  panel.legend("hidden", kGreen);
  panel.legend("exposed", kOrange);
  return panel;
}

Panel bandwidth(const Measurement& point) {
  std::vector<std::string> sizes;
  double greatest = 0;
  for (const auto& [name, sweep] : kSweeps) {
    sizes.resize(std::max(sizes.size(), (point.*sweep).size()));
    greatest = std::max(greatest, std::ranges::max(each(point.*sweep, &SizeTiming::bus_gb_per_s)));
  }
  for (size_t place = 0; place < sizes.size(); place += 2) {
    const int powers = static_cast<int>(std::log2(kLeastSweptBytes) + 2 * place);
    constexpr std::array kUnits{"", "K", "M"};
    sizes[place] = fmt::format("{}{}", 1 << powers % 10, kUnits.at(powers / 10));
  }
  const std::string title = fmt::format("Bus GB/s on {} ranks, latency {:.0f} us", point.ranks, point.link.latency_us);
  Panel panel(title.c_str(), "bytes", sizes, greatest);
  for (size_t index = 0; const auto& [name, sweep] : kSweeps)
    panel.line(name, kColors.at(index++), each(point.*sweep, &SizeTiming::bus_gb_per_s));
  return panel;
}

}  // namespace

std::string to_svg(const Scaling& scaling) {
  const bool has_link = !scaling.strong.back().all_reduce.empty();
  std::string caption;
  double height = kPanelHeight + kLineHeight;
  for (const std::string& line : caption_of(scaling.strong.back())) {
    caption += fmt::format("<text x=\"{}\" y=\"{}\">{}</text>\n", kLeft, height, html_escaped(line));
    height += kLineHeight;
  }
  return fmt::format(
      "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{0}\" height=\"{1}\" font-family=\"sans-serif\" "
      "font-size=\"12\">\n<rect width=\"{0}\" height=\"{1}\" fill=\"white\"/>\n{2}{3}{4}{5}</svg>\n",
      kPanelWidth * (has_link ? 3 : 2), height, throughput(scaling).at(0), step_parts(scaling).at(1),
      has_link ? bandwidth(scaling.strong.back()).at(2) : "", caption);
}

}  // namespace lockstep

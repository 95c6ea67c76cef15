#include "runtime/results/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

using Points = std::vector<Series::Point>;
using Style = Series::Style;

constexpr size_t kMostPoints = 600, kMostClassesShown = 10;
constexpr int kBins = 30;

constexpr const char* kStyleSheet = R"(
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 1120px; margin: 2rem auto; padding: 0 1rem }
h1 { margin: 0; overflow-wrap: anywhere } h2 { font-size: 1.05rem; margin: 0 0 .4rem }
dl { display: flex; flex-wrap: wrap; gap: .6rem 2.2rem } dt { opacity: .7 } dd { margin: 0; font-size: 1.5rem }
main { display: grid; gap: 1.6rem; grid-template-columns: repeat(auto-fill, minmax(min(100%, 440px), 1fr)) }
figure { margin: 0; overflow-x: auto } figcaption span { display: inline-block; margin-right: 1rem; font-size: .85rem }
text { font-size: 12px; fill: currentColor } .grid { stroke: #8884 }
table { border-collapse: collapse } td, th { padding: .25rem .55rem; text-align: right }
details { margin-top: 1.6rem } pre { overflow-x: auto }
)";

// The means of equal runs of a long curve.
Points thinned(const Points& points) {
  const size_t run = points.size() / kMostPoints + 1;
  Points means;
  for (size_t first = 0; first < points.size(); first += run) {
    const auto part = std::span(points).subspan(first, std::min(run, points.size() - first));
    const auto count = static_cast<double>(part.size());
    Series::Point& mean = means.emplace_back();
    for (const Series::Point& point : part) mean = {mean.x + point.x / count, mean.y + point.y / count};
  }
  return means;
}

Series curve(const Report& report, const std::string& key, const std::string& label, int color, Style style) {
  const auto found = report.curves.find(key);
  return {label, found == report.curves.end() ? Points{} : thinned(found->second), color, style};
}

std::string class_name(const Report& report, size_t index) {
  return index < report.classes.size() ? report.classes[index] : fmt::format("class {}", index);
}

std::string headline(const Report& report) {
  std::string html;
  for (const auto& [key, points] : report.curves) {
    if (key.starts_with("valid_") || key.starts_with("test_"))
      html += fmt::format("<div><dt>{}</dt><dd>{:.4g}</dd></div>", html_escaped(key), points.back().y);
  }
  return "<dl>" + html + "</dl>";
}

Chart roc_chart(const Report& report) {
  Chart chart{"ROC", "false positive rate", "true positive rate"};
  const auto add = [&](const Scores& scores, size_t col, const std::string& label, int color, Style style) {
    const std::vector<RocPoint> roc = roc_curve(scores.ranking(col));
    Points points;
    for (const RocPoint& point : roc) points.push_back({point.false_rate, point.true_rate});
    chart.series.push_back({fmt::format("{}, AUC {:.4f}", label, area_under(roc)), points, color, style});
  };
  const Scores& shown = report.valid.rows() > 0 ? report.valid : report.train;
  if (shown.problem == Problem::regression) return chart;
  if (shown.is_binary()) {
    chart.title += " for " + class_name(report, 1);
    add(report.train, shown.cols - 1, "training", 0, Style::dashed);
    add(report.valid, shown.cols - 1, "validation", 1, Style::line);
    return chart;
  }
  chart.title += &shown == &report.valid ? " on the validation set, each against the rest"
                                         : " on the training set, each against the rest";
  for (size_t col = 0; col < std::min(shown.cols, kMostClassesShown); ++col)
    add(shown, col, class_name(report, col), static_cast<int>(col), Style::line);
  return chart;
}

// The outline of a histogram of unit area. Each entry is a value and its weight.
Points histogram(const Points& entries, double least, double greatest) {
  const double width = (greatest - least) / kBins;
  std::vector<double> bins(kBins);
  double total = 0;
  for (const auto& [value, weight] : entries) {
    if (!std::isfinite(value)) continue;
    bins[static_cast<size_t>(std::clamp((value - least) / width, 0.0, kBins - 1.0))] += weight;
    total += weight;
  }
  if (!(total > 0)) return {};
  Points outline{{least, 0}};
  for (int i = 0; i < 2 * kBins; ++i) {
    const int bin = i / 2;
    outline.push_back({least + (bin + i % 2) * width, bins[bin] / total / width});
  }
  outline.push_back({greatest, 0});
  return outline;
}

Chart error_chart(const Report& report) {
  Chart chart{"Errors, training against validation", "output minus target", "density", {}, true};
  const NamedValues errors = (report.valid.rows() > 0 ? report.valid : report.train).errors();
  if (errors.empty() || !(errors[0].second > 0)) return chart;
  const double reach = 5 * errors[0].second;  // of the mean absolute error
  for (const Scores* scores : {&report.train, &report.valid}) {
    Points entries;
    for (size_t i = 0; i < scores->outputs.size(); ++i)
      entries.push_back({scores->outputs[i] - scores->targets[i], scores->weights[i / scores->cols]});
    const bool is_train = scores == &report.train;
    chart.series.push_back({is_train ? "training" : "validation", histogram(entries, -reach, reach), is_train ? 0 : 1,
                            is_train ? Style::area : Style::line});
  }
  return chart;
}

// Where the validation's outlines leave the training's areas, the model has learnt the training set by heart.
Chart score_chart(const Report& report) {
  const Scores& any = report.train.rows() > 0 ? report.train : report.valid;
  if (any.problem == Problem::regression) return error_chart(report);
  const bool is_binary = any.is_binary();
  Chart chart{"Scores, training against validation",
              "probability of " + (is_binary ? class_name(report, 1) : "a class"),
              "density",
              {},
              true};
  for (const Scores* scores : {&report.train, &report.valid}) {
    std::array<Points, 2> sides;
    for (size_t col = is_binary ? any.cols - 1 : 0; col < std::min(any.cols, kMostClassesShown); ++col) {
      for (const Ranked& row : scores->ranking(col)) {
        const double probability = 1 / (1 + std::exp(-row.score));
        sides[0].push_back({probability, row.negative});
        sides[1].push_back({probability, row.positive});
      }
    }
    const bool is_train = scores == &report.train;
    for (const int side : {0, 1}) {
      const std::string name = is_binary ? class_name(report, side) : side == 0 ? "other classes" : "the true class";
      chart.series.push_back({name + (is_train ? ", training" : ", validation"), histogram(sides[side], 0, 1), side,
                              is_train ? Style::area : Style::line});
    }
  }
  return chart;
}

std::string confusion_table(const Report& report) {
  const Confusion matrix = report.valid.problem == Problem::regression ? Confusion{} : report.valid.confusion();
  if (matrix.empty() || matrix.size() > 2 * kMostClassesShown) return "";
  std::string html = "<figure><h2>Confusion on the validation set</h2><table><tr><th>true \\ predicted";
  for (size_t col = 0; col < matrix.size(); ++col) html += "<th>" + html_escaped(class_name(report, col));
  for (size_t row = 0; row < matrix.size(); ++row) {
    html += "<tr><th>" + html_escaped(class_name(report, row));
    const double most = std::max(std::ranges::max(matrix[row]), 1e-30);
    for (const double cell : matrix[row])
      html += fmt::format("<td style=\"background: rgba(0, 114, 178, {:.2f})\">{:.6g}",
                          0.4 * std::max(cell, 0.0) / most, cell);
  }
  return html + "</table></figure>\n";
}

}  // namespace

std::string Report::html() const {
  const std::vector<Chart> charts{
      {"Loss",
       "step",
       "loss",
       {curve(*this, "loss", "training batches", 0, Style::line),
        curve(*this, "valid_loss", "validation", 1, Style::marked)}},
      {"Validation",
       "step",
       "",
       {curve(*this, "valid_accuracy", "accuracy", 2, Style::marked),
        curve(*this, "valid_auc", "AUC", 3, Style::marked)}},
      roc_chart(*this),
      score_chart(*this),
      {"Throughput",
       "step",
       "examples per second",
       {curve(*this, "examples_per_s", "all ranks", 0, Style::line)},
       true},
  };
  std::string figures;
  for (const Chart& chart : charts) figures += chart.html();
  return fmt::format(
      R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}</title><style>{1}</style>
<h1>{0}</h1><p>{2}</p>{3}
<main>{4}{5}</main>{6}</html>
)",
      html_escaped(title), kStyleSheet, html_escaped(summary), headline(*this), figures, confusion_table(*this),
      job_text.empty() ? "" : "<details><summary>The job</summary><pre>" + html_escaped(job_text) + "</pre></details>");
}

}  // namespace lockstep

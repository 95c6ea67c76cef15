#include "runtime/results/report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <span>

#include "runtime/results/charts/histogram.hpp"
#include "runtime/results/table.hpp"

namespace lockstep {
namespace {

using Points = std::vector<Series::Point>;
using Style = Series::Style;

constexpr size_t kMostPoints = 300, kMostRanksShown = 40;

constexpr const char* kStyleSheet = R"(
:root { color-scheme: light dark; font: 15px/1.45 system-ui, sans-serif }
body { max-width: 1220px; margin: 2rem auto; padding: 0 1rem }
h1, h2, h3, p, dt { overflow-wrap: anywhere } h1 { margin: 0 } h3 { font-size: 1rem; margin: 0 0 .4rem }
h2 { font-size: 1.3rem; margin: 2rem 0 1rem; padding-top: .8rem; border-top: 1px solid #8886 }
dl { display: flex; flex-wrap: wrap; gap: .6rem 2.2rem } dt, figcaption { opacity: .7 } dd { margin: 0; font-size: 1.5rem }
section { display: grid; gap: 1.6rem; grid-template-columns: repeat(auto-fill, minmax(min(100%, 340px), 1fr)) }
figure { margin: 0; min-width: 0 } figure svg { max-width: 520px } .wide { grid-column: 1 / -1 }
figure div { overflow-x: auto } figcaption { font-size: .85rem; margin-top: .4rem }
table { border-collapse: collapse; width: 100%; font-size: .87rem; font-variant-numeric: tabular-nums }
td, th { padding: .15rem .35rem; text-align: right } th { border-bottom: 1px solid #8886 } td { white-space: nowrap }
.label { min-width: 5rem; text-align: left; white-space: normal }
.bar { background: linear-gradient(to right, #3d9bf066 var(--share), transparent 0) }
.shade { background: rgb(61 155 240 / calc(var(--share) / 2)) }
details { margin-top: 2rem } pre { overflow-x: auto }
)";

// A long curve becomes the means of equal runs.
Series curve(const Report& report, const std::string& key, const std::string& label, int color, Style style) {
  Series series{label, {}, color, style};
  const auto found = report.curves.find(key);
  if (found == report.curves.end()) return series;
  const std::span readings(found->second);
  const size_t run = readings.size() / kMostPoints + 1;
  for (size_t first = 0; first < readings.size(); first += run) {
    const auto part = readings.subspan(first, std::min(run, readings.size() - first));
    const auto count = static_cast<double>(part.size());
    Series::Point& mean = series.points.emplace_back();
    for (const Reading& reading : part) mean = {mean.x + reading.step / count, mean.y + reading.value / count};
  }
  return series;
}

std::string epoch_at(const Report& report, double step) {
  return fmt::format("epoch {:.0f}", value_at(report.curves, "epoch", step).value_or(1));
}

Series best_mark(const Report& report) {
  const std::optional<double> step = best_step(report.curves, report.watched_metric);
  if (!step) return {"", {}};
  return {"best: " + epoch_at(report, *step), {{*step, 0}}, Series::kGrey, Style::vertical};
}

std::string headline(const Report& report) {
  const std::optional<double> best = best_step(report.curves, report.watched_metric);
  std::string html;
  for (const auto& [key, readings] : report.curves) {
    if (!key.starts_with("valid_") && !key.starts_with("test_")) continue;
    const auto at_best = best && report.has_best_weights ? value_at(report.curves, key, *best) : std::nullopt;
    html += fmt::format("<div><dt>{}</dt><dd>{:.4g}</dd></div>", html_escaped(key),
                        at_best.value_or(readings.back().value));
  }
  const std::string weights = best ? fmt::format("<p>The best {} came in {}, at step {:.0f}. This page shows {}.</p>",
                                                 html_escaped(report.watched_metric), epoch_at(report, *best), *best,
                                                 report.has_best_weights ? "those weights" : "the last weights")
                                   : "";
  return weights + "<dl>" + html + "</dl>";
}

bool has_negative_weights(const Report& report) {
  const auto in = [](const Scores& set) { return std::ranges::any_of(set.weights, [](float w) { return w < 0; }); };
  return std::ranges::any_of(report.heads, [&](const HeadScores& head) { return in(head.train) || in(head.held); });
}

// A loss that falls far gets a log axis. Spikes are left out: a batch whose weights all but cancel can have any loss.
void fit_loss_axis(Chart& chart, bool has_spikes) {
  std::vector<double> values;
  for (const Series& series : chart.series) {
    for (const Series::Point& point : series.points) values.push_back(point.y);
  }
  if (values.empty()) return;
  std::ranges::sort(values);
  chart.y.is_logarithmic = !has_spikes && values.front() > 0 && values.back() > 20 * values.front();
  if (!has_spikes) return;
  const double low = values[values.size() / 5], high = values[values.size() - 1 - values.size() / 5];
  const double reach = 4 * (high - low);
  if (reach > 0 && values.front() < low - reach) chart.y.from = low - reach;
  if (reach > 0 && values.back() > high + reach) chart.y.to = high + reach;
}

std::string training_figures(const Report& report) {
  const Axis steps{"step", 0};
  Chart loss{
      "Loss",
      steps,
      {"loss"},
      {curve(report, "loss", "training", 0, Style::line), curve(report, "valid_loss", "validation", 1, Style::marked)}};
  fit_loss_axis(loss, has_negative_weights(report));
  Chart head_losses{"Validation loss of each head", steps, {"loss"}};
  std::vector<Chart> charts{loss};
  for (int index = 0; const HeadScores& head : report.heads) {
    const std::string prefix = head.name.empty() ? "valid_" : "valid_" + head.name + "_";
    if (report.heads.size() > 1)
      head_losses.series.push_back(curve(report, prefix + "loss", head.name, index++, Style::marked));
    Chart& rates = charts.emplace_back(Chart{head.name.empty() ? "Validation" : "Validation of " + head.name,
                                             steps,
                                             {},
                                             {curve(report, prefix + "accuracy", "accuracy", 2, Style::marked),
                                              curve(report, prefix + "auc", "AUC", 3, Style::marked)}});
    for (Series& series : rates.series) {
      for (Series::Point& point : series.points) point.y = std::clamp(point.y, 0.0, 1.0);
    }
  }
  charts.insert(charts.begin() + 1, head_losses);
  for (Chart& chart : charts) chart.series.push_back(best_mark(report));
  charts.push_back({"Throughput",
                    steps,
                    {"examples per second", 0},
                    {curve(report, "examples_per_s", "all ranks", 0, Style::line)}});
  std::string html;
  for (const Chart& chart : charts) html += chart.html();
  return html;
}

std::string ranking_table(const Report& report) {
  const FeatureRanking& ranking = report.ranking;
  if (ranking.features.empty())
    return report.ranking_note.empty() ? "" : "<p>" + html_escaped(report.ranking_note) + "</p>";
  Table table{{{"feature", "rise of the loss"}}, 1, {{}}};
  const size_t heads = report.heads.size() > 1 ? ranking.features[0].by_head.size() : 0;
  for (size_t head = 0; head < heads; ++head) table.rows[0].push_back(report.heads[head].name);
  const size_t count = std::min(ranking.features.size(), kMostRanksShown);
  for (const FeatureRank& feature : std::span(ranking.features).first(count)) {
    table.rows.push_back({feature.name, fmt::format("{:.4g}", feature.rise)});
    for (size_t head = 0; head < heads; ++head)
      table.rows.back().push_back(fmt::format("{:.4g}", feature.by_head[head]));
    table.shares.push_back({0, feature.rise > 0 ? feature.rise / ranking.features[0].rise : 0});
  }
  return table.html(
      "Features ranked by permutation",
      fmt::format("Each was shuffled among {} examples, whose loss is otherwise {:.4g}.{}", ranking.examples,
                  ranking.loss, count < ranking.features.size() ? " The others rank lower." : ""));
}

Chart distribution(const Report& report, const InputSample& input, const FeatureValues& feature) {
  const auto places = static_cast<int>(feature.categories.size());
  const Bins bins = places > 0 ? Bins{-0.5, places - 0.5, places} : Bins::around(feature.values);
  Chart chart{feature.name, {"", bins.from, bins.to, false, feature.categories}, {places > 0 ? "share" : "density", 0}};
  chart.plot_height = 140;
  const bool has_labels = !input.labels.empty();
  std::vector<Histogram> by_class(has_labels ? kMostClassesShown : 1, Histogram(bins));
  for (size_t row = 0; row < feature.values.size(); ++row) {
    if (const size_t label = has_labels ? input.labels[row] : 0; label < by_class.size())
      by_class[label].add(feature.values[row], input.weights[row]);
  }
  for (size_t index = 0; index < by_class.size(); ++index) {
    chart.series.push_back({has_labels ? report.heads.at(input.head).class_name(index) : "", by_class[index].outline(),
                            static_cast<int>(index), has_labels ? Style::line : Style::area});
  }
  return chart;
}

std::string input_figures(const Report& report) {
  std::string html;
  for (const InputSample& input : report.inputs) {
    for (const FeatureValues& feature : input.features) html += distribution(report, input, feature).html();
  }
  return html;
}

std::string section(const std::string& title, const std::string& figures) {
  return figures.empty() ? "" : fmt::format("<h2>{}</h2><section>\n{}</section>\n", html_escaped(title), figures);
}

}  // namespace

std::string Report::html() const {
  std::string sections = section("Training", training_figures(*this));
  for (const HeadScores& head : heads)
    sections += section(head.name.empty() ? "Results" : "Results for " + head.name, head_figures(head, held_name));
  sections += section("Inputs", ranking_table(*this) + input_figures(*this));
  return fmt::format(
      R"(<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<title>{0}</title><style>{1}{2}</style>
<h1>{0}</h1><p>{3}</p>{4}
<main>{5}</main>{6}</html>
)",
      html_escaped(title), kStyleSheet, chart_style_sheet(), html_escaped(summary), headline(*this), sections,
      job_text.empty() ? "" : "<details><summary>The job</summary><pre>" + html_escaped(job_text) + "</pre></details>");
}

}  // namespace lockstep

#include "runtime/results/head_section.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>

#include "runtime/results/charts/histogram.hpp"
#include "runtime/results/overtraining.hpp"
#include "runtime/results/rejection.hpp"
#include "runtime/results/table.hpp"

namespace lockstep {
namespace {

using Points = std::vector<Series::Point>;
using Style = Series::Style;

constexpr size_t kMostClassesApart = 4, kMostOutputsShown = 6, kMostDots = 1500;

int color_of(size_t index) { return static_cast<int>(index); }

// Of so many places, at most `most` that are evenly spread.
std::vector<size_t> spread_over(size_t count, size_t most) {
  std::vector<size_t> places(std::min(count, most));
  for (size_t i = 0; i < places.size(); ++i) places[i] = i * count / places.size();
  return places;
}

class Section {
 public:
  Section(const HeadScores& head, const std::string& held_name)
      : head_(head),
        held_name_(held_name),
        shown_(head.held.rows() > 0 ? head.held : head.train),
        shown_name_(head.held.rows() > 0 ? held_name : "training") {}

  std::string html() const {
    if (shown_.rows() == 0) return "";
    if (shown_.problem == Problem::regression) return regression();
    const auto [rejection_charts, working_point_table] = rejections();
    return roc_chart().html() + rejection_charts + score_charts() + overtraining_table() + confusion_table() +
           working_point_table;
  }

 private:
  // The training set's, and then the others'.
  std::array<const Scores*, 2> sets() const { return {&head_.train, &head_.held}; }
  std::string name_of(const Scores* set) const { return set == &head_.train ? "training" : held_name_; }
  Style style_of(const Scores* set) const { return set == &head_.train ? Style::area : Style::line; }
  size_t classes_shown() const { return std::min(shown_.classes(), kMostClassesShown); }
  size_t binary_signal() const { return pairs_to_show(shown_, head_.classes).at(0).signal; }

  Chart roc_chart() const {
    Chart chart{"ROC", {"false positive rate", 0, 1}, {"true positive rate", 0, 1}};
    const auto add = [&](const Scores& scores, size_t index, const std::string& label, int color, Style style) {
      const std::vector<RocPoint> roc = roc_curve(scores.ranking({index}));
      Points points;
      for (const RocPoint& point : roc) points.push_back({point.false_rate, point.true_rate});
      chart.series.push_back({fmt::format("{}, AUC {:.4f}", label, area_under(roc)), std::move(points), color, style});
    };
    if (shown_.is_binary()) {
      chart.title += " for " + head_.class_name(binary_signal());
      add(head_.train, binary_signal(), "training", 0, Style::dashed);
      add(head_.held, binary_signal(), held_name_, 1, Style::line);
      return chart;
    }
    chart.title += fmt::format(", each against the rest ({})", shown_name_);
    for (size_t index = 0; index < classes_shown(); ++index)
      add(shown_, index, head_.class_name(index), color_of(index), Style::line);
    return chart;
  }

  // A chart for each signal that has a background of its own, and one for all the others; and their table.
  std::pair<std::string, std::string> rejections() const {
    const std::vector<ClassPair> pairs = pairs_to_show(shown_, head_.classes);
    const bool are_apart =
        std::ranges::any_of(pairs, [](const ClassPair& pair) { return pair.background.has_value(); });
    std::map<size_t, Chart> charts;
    Table table{{{"signal", "against"}}, 2};
    for (const double efficiency : kUsualEfficiencies)
      table.rows[0].insert(table.rows[0].end(), {fmt::format("at {:.0f}%", 100 * efficiency), "cut"});
    for (const ClassPair& pair : pairs) {
      const std::vector<WorkingPoint> points = working_points(shown_, pair);
      if (points.empty()) continue;
      const std::string signal = head_.class_name(pair.signal);
      const std::string background = pair.background ? head_.class_name(*pair.background) : "the rest";
      Chart& chart = charts[are_apart ? pair.signal : 0];
      chart.title = fmt::format("Rejection when keeping {} ({})", are_apart ? signal : "each class", shown_name_);
      chart.x = {"signal efficiency", 0, 1};
      chart.y = {.label = "background rejection", .from = 1, .is_logarithmic = true};
      const int color = !are_apart        ? color_of(pair.signal)
                        : pair.background ? color_of(*pair.background)
                                          : Series::kGrey;
      chart.series.push_back({are_apart ? "against " + background : signal, rejection_curve(points), color});
      std::vector<std::string>& row = table.rows.emplace_back(std::vector{signal, background});
      for (const double efficiency : kUsualEfficiencies) {
        const WorkingPoint& point = point_at(points, efficiency);
        row.insert(row.end(), {point.rejection_text(), point.cut_text()});
      }
    }
    std::string html;
    for (const auto& [signal, chart] : charts) html += chart.html();
    return {html, table.html(fmt::format("Rejection at each signal efficiency ({})", shown_name_),
                             fmt::format("The cut is on {}.", cut_meaning(shown_)))};
  }

  // Where negative weights all but cancel the background, its rejection is noise of any size.
  static Points rejection_curve(const std::vector<WorkingPoint>& points) {
    Points curve;
    for (const WorkingPoint& point : points) {
      if (point.background_efficiency >= point.background_uncertainty)
        curve.push_back({point.signal_efficiency, point.rejection().value_or(NAN)});
    }
    return curve;
  }

  // Where the outlines leave the training's areas, the model has learnt the training set by heart.
  std::string score_charts() const {
    if (shown_.is_binary()) return score_chart(binary_signal()).html();
    if (shown_.problem != Problem::softmax || shown_.classes() > kMostClassesApart) return pooled_score_chart().html();
    std::string html;
    for (size_t index = 0; index < shown_.classes(); ++index) html += score_chart(index).html();
    return html;
  }

  Chart score_chart(size_t scored) const {
    const std::string name = head_.class_name(scored);
    Chart chart{"Scores for " + name, {"probability of " + name, 0, 1}, {"density", 0}};
    for (const Scores* set : sets()) {
      std::vector<Histogram> by_class(shown_.classes(), Histogram({}));
      for (size_t row = 0; row < set->rows(); ++row) {
        const double probability = probability_of(set->log_odds(row, {scored}));
        for (size_t index = 0; index < by_class.size(); ++index)
          by_class[index].add(probability, set->weights[row] * set->share(row, index));
      }
      for (size_t index = 0; index < by_class.size(); ++index) {
        chart.series.push_back(
            {head_.class_name(index) + ", " + name_of(set), by_class[index].outline(), color_of(index), style_of(set)});
      }
    }
    return chart;
  }

  Chart pooled_score_chart() const {
    Chart chart{"Scores", {"probability of a class", 0, 1}, {"density", 0}};
    for (const Scores* set : sets()) {
      Histogram wrong({}), right({});
      for (size_t row = 0; row < set->rows(); ++row) {
        for (size_t index = 0; index < classes_shown(); ++index) {
          const double probability = probability_of(set->log_odds(row, {index}));
          wrong.add(probability, set->weights[row] * (1 - set->share(row, index)));
          right.add(probability, set->weights[row] * set->share(row, index));
        }
      }
      chart.series.push_back({"other classes, " + name_of(set), wrong.outline(), 0, style_of(set)});
      chart.series.push_back({"the true class, " + name_of(set), right.outline(), 1, style_of(set)});
    }
    return chart;
  }

  std::string overtraining_table() const {
    if (shown_.classes() > 2 * kMostClassesShown) return "";
    Table table{{{"class", "statistic", "p-value"}}};
    for (const Overtraining& test : overtraining_tests(head_.train, head_.held)) {
      table.rows.push_back({head_.class_name(test.tested_class), fmt::format("{:.4f}", test.statistic),
                            fmt::format("{:.3g}", test.p_value)});
    }
    return table.html("Kolmogorov-Smirnov test of the scores",
                      fmt::format("Training against {}. A p-value below 0.01 points to overtraining.", held_name_));
  }

  std::string confusion_table() const {
    const Confusion matrix = shown_.classes() <= 2 * kMostClassesShown ? shown_.confusion() : Confusion{};
    Table table{{{"true \\ predicted"}}, 1, {{}}, Table::Fill::shade};
    for (size_t row = 0; row < matrix.size(); ++row) {
      table.rows[0].push_back(head_.class_name(row));
      table.rows.push_back({head_.class_name(row)});
      table.shares.push_back({0});
      double total = 0;
      for (const double cell : matrix[row]) total += std::abs(cell);
      for (const double cell : matrix[row]) {
        table.rows.back().push_back(fmt::format("{:.6g}", cell));
        table.shares.back().push_back(cell / total);
      }
    }
    return table.html(fmt::format("Confusion ({})", shown_name_));
  }

  std::string regression() const {
    std::string html;
    for (size_t col = 0; col < std::min(shown_.cols, kMostOutputsShown); ++col) {
      const std::string suffix = shown_.cols > 1 ? fmt::format(", output {}", col) : "";
      html += scatter_chart(col, suffix).html() + error_chart(col, suffix).html();
    }
    Table table{{{"set", "mae", "rmse", "r2"}}};
    for (const Scores* set : sets()) {
      const NamedValues errors = set->errors();
      if (!errors.empty()) table.rows.push_back({name_of(set)});
      for (const auto& error : errors) table.rows.back().push_back(fmt::format("{:.4g}", error.second));
    }
    return html + table.html("Mean errors");
  }

  Chart scatter_chart(size_t col, const std::string& suffix) const {
    const double offset = shown_.offset(col);
    Points dots;
    std::vector<double> values;
    for (const size_t row : spread_over(shown_.rows(), kMostDots)) {
      if (shown_.weights[row] == 0) continue;
      dots.push_back({offset + shown_.target(row, col), offset + shown_.outputs[row * shown_.cols + col]});
      values.insert(values.end(), {dots.back().x, dots.back().y});
    }
    const Bins range = Bins::around(std::move(values));
    return {"Predicted against true" + suffix,
            {"true", range.from, range.to},
            {"predicted", range.from, range.to},
            {{shown_name_, dots, 1, Style::dots},
             {"no error", {{range.from, range.from}, {range.to, range.to}}, Series::kGrey, Style::dashed}}};
  }

  Chart error_chart(size_t col, const std::string& suffix) const {
    const auto error = [&](const Scores& set, size_t row) {
      return set.outputs[row * set.cols + col] - set.target(row, col);
    };
    std::vector<double> errors;
    for (const size_t row : spread_over(shown_.rows(), 10 * kMostDots)) {
      if (shown_.weights[row] != 0) errors.push_back(error(shown_, row));
    }
    const Bins bins = Bins::around(std::move(errors));
    Chart chart{"Errors" + suffix, {"predicted minus true", bins.from, bins.to}, {"density", 0}};
    for (const Scores* set : sets()) {
      Histogram histogram(bins);
      for (size_t row = 0; row < set->rows(); ++row) histogram.add(error(*set, row), set->weights[row]);
      chart.series.push_back({name_of(set), histogram.outline(), set == &head_.train ? 0 : 1, style_of(set)});
    }
    return chart;
  }

  const HeadScores& head_;
  std::string held_name_;
  const Scores& shown_;
  std::string shown_name_;
};

}  // namespace

std::string HeadScores::class_name(size_t index) const {
  return index < classes.size() ? classes[index] : fmt::format("class {}", index);
}

std::string head_figures(const HeadScores& head, const std::string& held_name) {
  return Section(head, held_name).html();
}

}  // namespace lockstep

#include "runtime/results/rejection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

constexpr size_t kMostClassesInPairs = 4, kMostClassesUnasked = 10;

std::optional<size_t> usual_signal(const Scores& scores, std::span<const std::string> classes) {
  for (size_t index = 0; index < std::min(classes.size(), scores.classes()); ++index) {
    if (is_same_name(classes[index], "signal") || is_same_name(classes[index], "sig")) return index;
  }
  return scores.is_binary() ? std::optional<size_t>(1) : std::nullopt;
}

}  // namespace

double WorkingPoint::cut() const { return probability_of(log_odds); }

std::optional<double> WorkingPoint::rejection() const {
  return background_efficiency > 0 ? std::optional(1 / background_efficiency) : std::nullopt;
}

std::optional<double> WorkingPoint::rejection_uncertainty() const {
  const std::optional<double> value = rejection();
  return value ? std::optional(background_uncertainty * *value * *value) : std::nullopt;
}

std::string WorkingPoint::rejection_text() const {
  const std::optional<double> value = rejection();
  if (!value) return background_efficiency < 0 ? "negative" : "none pass";
  const int decimals = *value < 10 ? 2 : *value < 100 ? 1 : 0;
  return fmt::format("{:.{}f} ± {:.{}f}", *value, decimals, rejection_uncertainty().value_or(0), decimals);
}

std::string WorkingPoint::cut_text() const {
  const auto nines = static_cast<int>(std::clamp(log_odds / std::numbers::ln10, 0.0, 12.0));
  const double unit = std::pow(10, std::floor(std::log10(std::max(cut(), 1e-300))) - 3 - nines);
  return fmt::format("{:#.{}g}", std::floor(cut() / unit) * unit, 4 + nines);
}

std::vector<WorkingPoint> working_points(const Scores& scores, const ClassPair& pair) {
  const std::vector<Ranked> ranking = scores.ranking(pair);
  struct Sums {
    double signal = 0, background = 0, squares = 0;

    void add(const Ranked& row) {
      signal += row.positive;
      background += row.negative;
      squares += static_cast<double>(row.negative) * row.negative;
    }
  };
  Sums all, passed;
  for (const Ranked& row : ranking) all.add(row);
  if (!(all.signal > 0 && all.background > 0)) return {};
  std::vector<WorkingPoint> points;
  points.reserve(ranking.size());
  for (size_t i = 0; i < ranking.size(); ++i) {
    passed.add(ranking[i]);
    if (i + 1 < ranking.size() && ranking[i + 1].score == ranking[i].score) continue;
    const double share = passed.background / all.background;
    const double variance = passed.squares * (1 - share) * (1 - share) + (all.squares - passed.squares) * share * share;
    points.push_back({ranking[i].score, passed.signal / all.signal, share, std::sqrt(variance) / all.background});
  }
  return points;
}

const WorkingPoint& point_at(std::span<const WorkingPoint> points, double efficiency) {
  // The last point keeps everything.
  return *std::ranges::find_if(points.first(points.size() - 1),
                               [&](const WorkingPoint& point) { return point.signal_efficiency >= efficiency; });
}

std::string cut_meaning(const Scores& scores) {
  return scores.problem == Problem::softmax && !scores.is_binary() ? "p(signal) / (p(signal) + p(background))"
                                                                   : "the signal's probability";
}

std::vector<ClassPair> pairs_to_show(const Scores& scores, std::span<const std::string> classes,
                                     std::optional<size_t> signal, std::optional<size_t> background) {
  const size_t count = scores.classes();
  if (!signal && !background) {
    signal = usual_signal(scores, classes);
    if (!signal && count > kMostClassesUnasked) return {};
  }
  const bool excludes_others = scores.problem == Problem::softmax || scores.is_binary();
  const bool takes_each = excludes_others && count <= (signal ? kMostClassesUnasked : kMostClassesInPairs);
  std::vector<ClassPair> pairs;
  for (size_t one = 0; one < count; ++one) {
    if (signal.value_or(one) != one) continue;
    for (size_t other = 0; other < count; ++other) {
      if (other != one && (background ? other == *background : takes_each)) pairs.push_back({one, other});
    }
    if (!background && (!takes_each || (signal && count > 2))) pairs.push_back({one});
  }
  return pairs;
}

}  // namespace lockstep

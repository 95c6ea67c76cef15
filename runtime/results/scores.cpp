#include "runtime/results/scores.hpp"

#include <boost/sort/pdqsort/pdqsort.hpp>

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

// Probabilities near 0 and 1 would round into ties.
double log_odds(std::span<const float> logits, size_t col) {
  if (logits.size() == 2) return static_cast<double>(logits[col]) - logits[1 - col];
  double top = -HUGE_VAL;
  for (size_t i = 0; i < logits.size(); ++i) top = i == col ? top : std::max<double>(top, logits[i]);
  double others = 0;
  for (size_t i = 0; i < logits.size(); ++i) others += i == col ? 0 : std::exp(logits[i] - top);
  return logits[col] - top - std::log(others);
}

}  // namespace

float Scores::target(size_t row, size_t col) const {
  if (targets.size() == outputs.size()) return targets[row * cols + col];
  return targets[row] == static_cast<float>(col) ? 1 : 0;
}

std::vector<Ranked> Scores::ranking(size_t col) const {
  std::vector<Ranked> ranked;
  ranked.reserve(rows());
  for (size_t row = 0; row < rows(); ++row) {
    if (weights[row] == 0) continue;
    const auto logits = std::span(outputs).subspan(row * cols, cols);
    const double score = problem == Problem::softmax ? log_odds(logits, col) : logits[col];
    if (!std::isfinite(score)) return {};
    ranked.push_back({score, weights[row] * target(row, col), weights[row] * (1 - target(row, col))});
  }
  boost::sort::pdqsort_branchless(ranked.begin(), ranked.end(),
                                  [](const Ranked& a, const Ranked& b) { return a.score > b.score; });
  return ranked;
}

std::vector<RocPoint> roc_curve(std::span<const Ranked> ranking) {
  std::vector<RocPoint> curve{{0, 0}};
  RocPoint sum{0, 0};
  for (size_t i = 0; i < ranking.size(); ++i) {
    sum = {sum.false_rate + ranking[i].negative, sum.true_rate + ranking[i].positive};
    if (i + 1 == ranking.size() || ranking[i + 1].score != ranking[i].score) curve.push_back(sum);
  }
  if (!(sum.false_rate > 0 && sum.true_rate > 0)) return {};
  for (RocPoint& point : curve) point = {point.false_rate / sum.false_rate, point.true_rate / sum.true_rate};
  return curve;
}

double area_under(std::span<const RocPoint> curve) {
  double area = 0;
  for (size_t i = 1; i < curve.size(); ++i)
    area += (curve[i].false_rate - curve[i - 1].false_rate) * (curve[i].true_rate + curve[i - 1].true_rate) / 2;
  return area;
}

std::optional<double> Scores::auc() const {
  double sum = 0;
  int count = 0;
  for (size_t col = is_binary() ? cols - 1 : 0; col < cols; ++col) {
    const std::vector<RocPoint> curve = roc_curve(ranking(col));
    sum += area_under(curve);
    count += curve.empty() ? 0 : 1;
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

Confusion Scores::confusion() const {
  if (problem != Problem::softmax && !is_binary()) return {};
  const size_t classes = std::max<size_t>(cols, 2);
  Confusion matrix(classes, std::vector<double>(classes));
  const auto largest = [&](const std::vector<float>& values, size_t row, float threshold) -> size_t {
    const auto first = values.begin() + static_cast<ptrdiff_t>(row * cols);
    return cols == 1 ? (*first > threshold ? 1 : 0)
                     : std::max_element(first, first + static_cast<ptrdiff_t>(cols)) - first;
  };
  for (size_t row = 0; row < rows(); ++row) {
    const size_t truth =
        targets.size() == outputs.size() ? largest(targets, row, 0.5F) : static_cast<size_t>(targets[row]);
    matrix[truth][largest(outputs, row, 0)] += weights[row];
  }
  return matrix;
}

NamedValues Scores::errors() const {
  double total = 0;
  std::vector<double> means(cols);
  for (size_t row = 0; row < rows(); ++row) {
    total += weights[row];
    for (size_t col = 0; col < cols; ++col) means[col] += static_cast<double>(weights[row]) * target(row, col);
  }
  if (!(total > 0)) return {};
  double absolute = 0;
  std::vector<double> squares(cols);
  std::vector<double> spreads(cols);
  for (size_t row = 0; row < rows(); ++row) {
    for (size_t col = 0; col < cols && weights[row] != 0; ++col) {
      const double truth = target(row, col);
      const double error = outputs[row * cols + col] - truth;
      absolute += weights[row] * std::abs(error);
      squares[col] += weights[row] * error * error;
      spreads[col] += weights[row] * std::pow(truth - means[col] / total, 2);
    }
  }
  double squared = 0;
  double explained = 0;
  for (size_t col = 0; col < cols; ++col) {
    squared += squares[col];
    explained += spreads[col] > 0 ? 1 - squares[col] / spreads[col] : squares[col] == 0 ? 1 : 0;
  }
  const auto count = static_cast<double>(cols);
  return {{"mae", absolute / total / count}, {"rmse", std::sqrt(squared / total / count)}, {"r2", explained / count}};
}

}  // namespace lockstep

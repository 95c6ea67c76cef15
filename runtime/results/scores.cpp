#include "runtime/results/scores.hpp"

#include <boost/sort/pdqsort/pdqsort.hpp>

#include <algorithm>
#include <cmath>

namespace lockstep {
namespace {

double odds_against_the_rest(std::span<const float> logits, size_t col) {
  if (logits.size() == 2) return static_cast<double>(logits[col]) - logits[1 - col];
  double top = -HUGE_VAL;
  for (size_t i = 0; i < logits.size(); ++i) top = i == col ? top : std::max<double>(top, logits[i]);
  double others = 0;
  for (size_t i = 0; i < logits.size(); ++i) others += i == col ? 0 : std::exp(logits[i] - top);
  return logits[col] - top - std::log(others);
}

size_t largest(const std::vector<float>& values, size_t row, size_t cols, float threshold) {
  const auto own = std::span(values).subspan(row * cols, cols);
  return cols == 1 ? (own[0] > threshold ? 1 : 0) : std::ranges::max_element(own) - own.begin();
}

}  // namespace

double probability_of(double log_odds) { return 1 / (1 + std::exp(-log_odds)); }

float Scores::target(size_t row, size_t col) const {
  if (targets.size() == outputs.size()) return targets[row * cols + col];
  return targets[row] == static_cast<float>(col) ? 1 : 0;
}

void Scores::append(const Scores& more) {
  if (rows() == 0) {
    *this = more;
    return;
  }
  for (const auto values : {&Scores::outputs, &Scores::targets}) {
    for (size_t i = 0; i < (more.*values).size(); ++i)
      (this->*values).push_back(static_cast<float>((more.*values)[i] + (more.offset(i) - offset(i))));
  }
  weights.insert(weights.end(), more.weights.begin(), more.weights.end());
}

float Scores::share(size_t row, size_t index) const {
  return cols > 1 ? target(row, index) : index == 1 ? target(row, 0) : 1 - target(row, 0);
}

size_t Scores::label(size_t row) const {
  return targets.size() == outputs.size() ? largest(targets, row, cols, 0.5F) : static_cast<size_t>(targets[row]);
}

double Scores::log_odds(size_t row, const ClassPair& pair) const {
  const auto logits = std::span(outputs).subspan(row * cols, cols);
  if (cols == 1) return problem != Problem::sigmoid ? NAN : pair.signal == 1 ? logits[0] : -logits[0];
  if (problem != Problem::softmax) return logits[pair.signal];
  const size_t other = pair.background.value_or(pair.signal);
  return other == pair.signal ? odds_against_the_rest(logits, pair.signal)
                              : static_cast<double>(logits[pair.signal]) - logits[other];
}

std::vector<Ranked> Scores::ranking(const ClassPair& pair) const {
  std::vector<Ranked> ranked;
  ranked.reserve(rows());
  for (size_t row = 0; row < rows(); ++row) {
    const float signal = share(row, pair.signal);
    const float background = pair.background ? share(row, *pair.background) : 1 - signal;
    if (weights[row] == 0 || (signal == 0 && background == 0)) continue;
    const double score = log_odds(row, pair);
    if (!std::isfinite(score)) return {};
    ranked.push_back({score, weights[row] * signal, weights[row] * background});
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
  for (size_t index = is_binary() ? 1 : 0; index < classes(); ++index) {
    const std::vector<RocPoint> curve = roc_curve(ranking({index}));
    sum += area_under(curve);
    count += curve.empty() ? 0 : 1;
  }
  return count > 0 ? std::optional(sum / count) : std::nullopt;
}

Confusion Scores::confusion() const {
  if (problem != Problem::softmax && !is_binary()) return {};
  Confusion matrix(classes(), std::vector<double>(classes()));
  for (size_t row = 0; row < rows() && !matrix.empty(); ++row)
    matrix[label(row)][largest(outputs, row, cols, 0)] += weights[row];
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

#include "runtime/results/overtraining.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace lockstep {
namespace {

constexpr double kLargestExactSample = 10'000;  // as in SciPy
constexpr double kLargestForDurbin = 2'000;

// The share of the paths through an n x m lattice that stray at least `distance` from its diagonal.
double two_sample_tail(double distance, int64_t n, int64_t m) {
  const int64_t bound = std::llround(distance * static_cast<double>(n * m));
  if (bound == 0) return 1;
  std::vector<double> strayed(m + 1, 1.0);  // of the paths to (i, j), for one i after the other
  for (int64_t i = 0, done = 0; i <= n; ++i) {
    const int64_t first = i * m < bound ? 0 : (i * m - bound) / n + 1, last = std::min(m, (i * m + bound - 1) / n);
    for (; done < first; ++done) strayed[done] = 1;
    for (int64_t j = first; j <= last; ++j) {
      const double from_left = j > 0 ? static_cast<double>(j) * strayed[j - 1] : 0;
      strayed[j] = i + j == 0 ? 0 : (static_cast<double>(i) * strayed[j] + from_left) / static_cast<double>(i + j);
    }
  }
  return strayed[m];
}

// For one sample of n, by Durbin's matrix. Its n-th power is applied to a vector, scaled by 1 / e each time.
double one_sample_tail(double distance, int n) {
  if (n * distance <= 0.5) return 1;
  const auto middle = static_cast<int>(std::ceil(n * distance));
  const int size = 2 * middle - 1;
  const double gap = middle - n * distance;
  constexpr int kBand = 20;  // 1 / 20! is below rounding
  std::array<double, kBand> inner{}, edge{};
  for (int k = 0; k < kBand; ++k) {
    inner[k] = k == 0 ? 1 / std::numbers::e : inner[k - 1] / k;
    edge[k] = inner[k] * (1 - std::pow(gap, k));
  }
  const double corner = 1 - 2 * std::pow(gap, size) + std::pow(std::max(0.0, 2 * gap - 1), size);
  std::vector<double> state(size), next(size);
  state[middle - 1] = 1;
  for (int turn = 0; turn < n; ++turn, state.swap(next)) {
    for (int row = 0; row < size; ++row) {
      double sum = 0;
      for (int col = std::max(0, row + 2 - kBand); col <= std::min(size - 1, row + 1); ++col) {
        const int k = row + 1 - col;
        sum += state[col] * (k == size ? inner[k] * corner : col == 0 || row == size - 1 ? edge[k] : inner[k]);
      }
      next[row] = sum;
    }
  }
  double log_scale = 0;  // of n! e^n / n^n
  for (int k = 1; k <= n; ++k) log_scale += std::log(static_cast<double>(k) / n) + 1;
  return 1 - state[middle - 1] * std::exp(log_scale);
}

// Kolmogorov's limit, with Vrbik's correction for a finite n.
double limit_tail(double distance, double n) {
  const double plain = distance * std::sqrt(n), z = plain + 1 / (6 * std::sqrt(n)) + (plain - 1) / (4 * n);
  if (z < 0.15) return 1;
  double sum = 0;
  for (int k = 1; k <= 40; ++k) sum += (k % 2 == 1 ? 2 : -2) * std::exp(-2.0 * k * k * z * z);
  return sum;
}

double p_value_of(double distance, double one_size, double other_size) {
  const double n = std::max(1.0, std::round(one_size)), m = std::max(1.0, std::round(other_size));
  const double joint = n * m / (n + m);
  if (joint * distance * distance > 20) return 0;  // it is below 1e-16, and slow to work out
  distance = std::min(distance, 1.0);              // which negative weights can pass
  if (std::max(n, m) <= kLargestExactSample)
    return two_sample_tail(distance, static_cast<int64_t>(n), static_cast<int64_t>(m));
  const double size = std::nearbyint(joint);
  const double tail =
      size <= kLargestForDurbin ? one_sample_tail(distance, static_cast<int>(size)) : limit_tail(distance, size);
  return std::clamp(tail, 0.0, 1.0);
}

// The rows of one class, by their score for it.
struct Sample {
  Sample(const Scores& scores, size_t index) : rows(scores.ranking({index, index})) {
    for (const Ranked& row : rows) {
      total += row.positive;
      squares += static_cast<double>(row.positive) * row.positive;
    }
  }

  double size() const { return total * total / squares; }
  double next_score() const { return taken < rows.size() ? rows[taken].score : -HUGE_VAL; }
  // Returns the share of the weight that has at least that score.
  double take_down_to(double score) {
    while (next_score() >= score) above += rows[taken++].positive;
    return above / total;
  }

  std::vector<Ranked> rows;
  double total = 0, squares = 0, above = 0;
  size_t taken = 0;
};

}  // namespace

std::vector<Overtraining> overtraining_tests(const Scores& train, const Scores& held) {
  std::vector<Overtraining> tests;
  for (size_t index = 0; index < held.classes(); ++index) {
    Sample one(train, index), other(held, index);
    if (!(one.total > 0 && other.total > 0)) continue;
    double distance = 0;
    while (one.taken < one.rows.size() || other.taken < other.rows.size()) {
      const double score = std::max(one.next_score(), other.next_score());
      distance = std::max(distance, std::abs(one.take_down_to(score) - other.take_down_to(score)));
    }
    tests.push_back({index, distance, p_value_of(distance, one.size(), other.size()), one.size(), other.size()});
  }
  return tests;
}

}  // namespace lockstep

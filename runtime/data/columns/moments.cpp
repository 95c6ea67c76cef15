#include "runtime/data/columns/moments.hpp"

#include <cfloat>
#include <cmath>

namespace lockstep {
namespace {

// Without branches, so that features go side by side. It is no host loop: a fused multiply-add would make the sums,
// and with them a run's identity, depend on the processor.
void add_one(double value, double& pivot, double& count, double& sum, double& squares) {
  const bool is_finite = std::abs(value) <= DBL_MAX;
  const double first = is_finite ? value : 0;
  const double known = pivot;
  pivot = count == 0 ? first : known;
  const double distance = is_finite ? value - pivot : 0;
  count += is_finite ? 1.0 : 0.0;
  sum += distance;
  squares += distance * distance;
}

void add_row(const double* values, size_t features, double* __restrict pivot, double* __restrict count,
             double* __restrict sum, double* __restrict squares) {
  for (size_t i = 0; i < features; ++i) add_one(values[i], pivot[i], count[i], sum[i], squares[i]);
}

}  // namespace

void Moments::add(const double* values, size_t rows, size_t pixels) {
  const size_t features = pivot.size();
  for (size_t row = 0; row < rows; ++row, values += features * pixels) {
    if (pixels == 1) {
      add_row(values, features, pivot.data(), count.data(), sum.data(), squares.data());
      continue;
    }
    for (size_t i = 0; i < features; ++i) {
      for (size_t pixel = 0; pixel < pixels; ++pixel)
        add_one(values[i * pixels + pixel], pivot[i], count[i], sum[i], squares[i]);
    }
  }
}

}  // namespace lockstep

#include "runtime/data/standardization.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/core/error.hpp"
#include "runtime/data/image_files.hpp"
#include "runtime/data/validation.hpp"
#include "runtime/data/views.hpp"

namespace lockstep {
namespace {

// An example as [steps, features, pixels].
struct Axes {
  int64_t steps = 1, features = 1, pixels = 1;

  explicit Axes(const Column& input) {
    const Shape& shape = input.format().shape;
    if (shape.size() == 3) steps = shape[1];
    if (shape.size() > 1) features = shape[shape.size() == 3 ? 2 : 1];
    pixels = input.example_elements() / steps / features;
  }

  // Calls visit(value, feature) for the first `rows` rows of [features, pixels].
  template <class Visit>
  void for_each(double* values, int64_t rows, Visit visit) const {
    for (int64_t row = 0; row < rows; ++row, values += features * pixels) {
      if (pixels == 1) {
        for (int64_t feature = 0; feature < features; ++feature) visit(values[feature], feature);
      } else {
        for (int64_t feature = 0; feature < features; ++feature) {
          for (double& value : std::span(values + feature * pixels, pixels)) visit(value, feature);
        }
      }
    }
  }
};

class Standardized : public ExactColumn {
 public:
  Standardized(ColumnPtr raw, const Standardization& scaling)
      : ExactColumn({.name = raw->name(), .shape = raw->format().shape, .is_standardized = true}),
        raw_(std::move(raw)),
        axes_(*raw_),
        scaling_(scaling) {
    for (const double deviation : scaling.deviation) factor_.push_back(1 / deviation);
  }

  void read_exact(int64_t first, int64_t count, double* out) const override {
    raw_->read_exact(first, count, out);
    scale(out, count);
  }

  void pick_exact(std::span<const int> examples, double* out) const override {
    raw_->pick_exact(examples, out);
    scale(out, std::ssize(examples));
  }

  Origin origin(int64_t example) const override { return raw_->origin(example); }
  std::pair<ColumnPtr, Standardization> undone() const { return {raw_, scaling_}; }

 private:
  void scale(double* values, int64_t count) const {
    axes_.for_each(values, count * axes_.steps,
                   [mean = scaling_.mean.data(), factor = factor_.data()](double& value, int64_t feature) {
                     value = (value - mean[feature]) * factor[feature];
                   });
  }

  ColumnPtr raw_;
  Axes axes_;
  Standardization scaling_;
  std::vector<double> factor_;
};

// Sums are taken about the first value, so that a large offset does not cancel the variance.
struct Moments {
  double pivot = 0, count = 0, sum = 0, squares = 0;

  void add(double value) {
    if (!std::isfinite(value)) return;  // refused later, with its place
    if (count++ == 0) pivot = value;
    sum += value - pivot;
    squares += (value - pivot) * (value - pivot);
  }
};

// Decoding all of a large folder would take as long as an epoch.
DataSet sample_if_image_files(const DataSet& set) {
  constexpr int kMostImages = 500;
  if (set.examples() <= kMostImages || !holds_image_files(*set.input)) return set;
  std::vector<int> rows(kMostImages);
  for (int i = 0; i < kMostImages; ++i) rows[i] = static_cast<int>(int64_t{set.examples()} * i / kMostImages);
  return select(set, std::move(rows));
}

}  // namespace

Standardization Standardization::of(const DataSet& whole) {
  check_structure(whole);
  const DataSet set = sample_if_image_files(whole);
  const Column& input = *set.input;
  const Axes axes(input);
  std::vector<Moments> moments(axes.features);
  const int64_t chunk = ceil_div(1 << 14, input.example_elements());
  std::vector<double> values(chunk * input.example_elements());
  for (int64_t first = 0; first < input.examples(); first += chunk) {
    const int64_t count = std::min(chunk, input.examples() - first);
    input.read_exact(first, count, values.data());
    const std::vector<float> lengths = values_or(set.length, first, count, static_cast<float>(axes.steps));
    const std::vector<float> weights = values_or(set.weight, first, count, 1);
    for (int64_t i = 0; i < count; ++i) {
      if (weights[i] == 0 || !(lengths[i] > 0)) continue;
      axes.for_each(&values[i * input.example_elements()], std::min<double>(lengths[i], axes.steps),
                    [&](double value, int64_t feature) { moments[feature].add(value); });
    }
  }

  Standardization scaling;
  for (const Moments& feature : moments) {
    const double count = std::max(feature.count, 1.0);
    const double shift = feature.sum / count;
    const double deviation = std::sqrt(feature.squares / count - shift * shift);
    scaling.mean.push_back(feature.pivot + shift);
    // Differences in float64's last digits are rounding, which must not be blown up into a feature.
    scaling.deviation.push_back(deviation > 1e-15 * std::abs(feature.pivot) && deviation > 1e-37 ? deviation : 1);
  }
  return scaling;
}

DataSet Standardization::apply(DataSet set) const {
  if (!*this || !set || set.input->format().is_standardized) return set;
  if (const size_t features = Axes(*set.input).features; features != mean.size() || features != deviation.size()) {
    refuse("{} has examples of shape {}, but the standardisation is for {} features", set.input->name(),
           to_text(set.input->example_shape()), mean.size());
  }
  set.input = std::make_shared<Standardized>(set.input, *this);
  return set;
}

std::pair<ColumnPtr, Standardization> Standardization::undo(const ColumnPtr& column) {
  const auto* standardized = dynamic_cast<const Standardized*>(column.get());
  return standardized != nullptr ? standardized->undone() : std::pair(column, Standardization{});
}

}  // namespace lockstep

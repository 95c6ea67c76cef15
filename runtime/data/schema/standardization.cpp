#include "runtime/data/schema/standardization.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "kernels/core/error.hpp"
#include "runtime/data/columns/moments.hpp"
#include "runtime/data/columns/views.hpp"
#include "runtime/data/columns/window_view.hpp"
#include "runtime/data/image_files/image_files.hpp"
#include "runtime/data/schema/validation.hpp"
#include "runtime/formats/bytes/pipeline.hpp"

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

  // A target's dimensions of 1 may be left out, so its features are given. Only an image can have an image as target.
  Axes(const DataSet& set, int64_t count) : features(count) {
    (set.input->format().shape.size() == 4 ? pixels : steps) = set.target->example_elements() / features;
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
  Standardized(ColumnPtr raw, const Axes& axes, const Standardization& scaling)
      : ExactColumn({.name = raw->name(), .shape = raw->format().shape, .is_standardized = true}),
        raw_(std::move(raw)),
        axes_(axes),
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

struct Chunk {
  std::vector<double> values;
  std::vector<float> lengths, weights;
};

// Decoding all of a large folder would take as long as an epoch.
DataSet sample_if_image_files(const DataSet& set) {
  constexpr int kMostImages = 500;
  if (set.examples() <= kMostImages || !holds_image_files(*set.input)) return set;
  std::vector<int> rows(kMostImages);
  for (int i = 0; i < kMostImages; ++i) rows[i] = static_cast<int>(int64_t{set.examples()} * i / kMostImages);
  return select(set, std::move(rows));
}

// `lengths` may be null. It counts the steps of the set's input.
Standardization measured(const DataSet& set, const Column& column, const Axes& axes, const ColumnPtr& lengths) {
  const auto steps =
      static_cast<float>(lengths && set.input->format().shape.size() > 1 ? set.input->format().shape[1] : 1);
  const ColumnPtr weights = set.weight && set.weight->example_elements() == 1 ? set.weight : nullptr;
  Moments moments(axes.features);
  const auto read = [&](int64_t first, int64_t count, Chunk& chunk) {
    chunk.values.resize(count * column.example_elements());
    column.read_exact(first, count, chunk.values.data());
    chunk.lengths = values_or(lengths, first, count, steps);
    chunk.weights = values_or(weights, first, count, 1);
  };
  const auto add = [&](int64_t count, const Chunk& chunk) {
    for (int64_t i = 0; i < count; ++i) {
      if (chunk.weights[i] == 0 || !(chunk.lengths[i] > 0)) continue;
      const auto valid = static_cast<int64_t>(std::min(chunk.lengths[i], steps));
      moments.add(&chunk.values[i * column.example_elements()], valid * axes.steps / static_cast<int64_t>(steps),
                  axes.pixels);
    }
  };
  for_each_chunk<Chunk>(0, column.examples(), ceil_div<int64_t>(1 << 16, column.example_elements()), read, add);

  Standardization scaling;
  for (int64_t i = 0; i < axes.features; ++i) {
    const double count = std::max(moments.count[i], 1.0);
    const double shift = moments.sum[i] / count;
    const double deviation = std::sqrt(moments.squares[i] / count - shift * shift);
    scaling.mean.push_back(moments.pivot[i] + shift);
    // Differences in float64's last digits are rounding, which must not be blown up into a feature.
    scaling.deviation.push_back(deviation > 1e-15 * std::abs(moments.pivot[i]) && deviation > 1e-37 ? deviation : 1);
  }
  return scaling;
}

}  // namespace

Standardization Standardization::of(const DataSet& whole) {
  check_structure(whole);
  const ColumnPtr rows = rows_in_windows(*whole.input);
  const DataSet set = rows ? DataSet{.input = rows} : sample_if_image_files(whole);
  return measured(set, *set.input, Axes(*set.input), set.length);
}

Standardization Standardization::of_targets(const DataSet& set, int64_t features, bool at_each_step) {
  return measured(set, *set.target, Axes(set, features), at_each_step ? set.length : nullptr);
}

bool Standardization::outgrows_float32() const {
  constexpr double kRounding = std::numeric_limits<float>::epsilon() / 2;
  return !std::ranges::equal(mean, deviation,
                             [](double size, double spread) { return std::abs(size) * kRounding < 1e-3 * spread; });
}

DataSet Standardization::apply(DataSet set) const {
  if (!*this || !set || set.input->format().is_standardized) return set;
  if (const size_t features = Axes(*set.input).features; features != mean.size() || features != deviation.size()) {
    refuse("{} has examples of shape {}, but the standardisation is for {} features", set.input->name(),
           to_text(set.input->example_shape()), mean.size());
  }
  set.input = std::make_shared<Standardized>(set.input, Axes(*set.input), *this);
  return set;
}

// Targets that do not fit are refused later, beside the model's output.
DataSet Standardization::apply_to_targets(DataSet set) const {
  if (*this && set.target && !set.target->format().is_standardized && set.target->example_elements() % mean.size() == 0)
    set.target = std::make_shared<Standardized>(set.target, Axes(set, std::ssize(mean)), *this);
  return set;
}

std::pair<ColumnPtr, Standardization> Standardization::undo(const ColumnPtr& column) {
  const auto* standardized = dynamic_cast<const Standardized*>(column.get());
  return standardized != nullptr ? standardized->undone() : std::pair(column, Standardization{});
}

}  // namespace lockstep

#include "runtime/data/images/image_arrays.hpp"

#include <algorithm>
#include <array>

#include "kernels/core/error.hpp"
#include "runtime/data/image_files/image_files.hpp"
#include "runtime/data/images/image_levels.hpp"

namespace lockstep {
namespace {

using enum ImageLayout;

Shape channels_to_front(Shape shape) {
  std::rotate(shape.end() - 3, shape.end() - 1, shape.end());
  return shape;
}

class ChannelsFirst : public Column {
 public:
  ChannelsFirst(Format format, ColumnPtr stored) : Column(std::move(format)), stored_(std::move(stored)) {}

  void read(int64_t first, int64_t count, void* out) const override {
    const auto read_stored = [&](void* values) { stored_->read(first, count, values); };
    if (format().type == DType::u8) return transpose(count, static_cast<uint8_t*>(out), read_stored);
    transpose(count, static_cast<float*>(out), read_stored);
  }

  void read_exact(int64_t first, int64_t count, double* out) const override {
    transpose(count, out, [&](double* values) { stored_->read_exact(first, count, values); });
  }

  void prefetch(int64_t example) const override { stored_->prefetch(example); }
  Origin origin(int64_t example) const override { return stored_->origin(example); }

 private:
  template <class Value, class Read>
  void transpose(int64_t count, Value* out, Read read_stored) const {
    const int64_t channels = format().shape[1];
    if (channels == 1) return read_stored(out);
    const int64_t pixels = example_elements() / channels;
    const auto stored = std::make_unique_for_overwrite<Value[]>(count * example_elements());
    read_stored(stored.get());
    for (int64_t plane = 0; plane < count * channels; ++plane) {
      const Value* from = &stored[plane / channels * example_elements() + plane % channels];
      for (int64_t pixel = 0; pixel < pixels; ++pixel) *out++ = from[pixel * channels];
    }
  }

  ColumnPtr stored_;
};

bool is_image(const Column& column) { return column.format().shape.size() == 4; }

// As the planes of several arrays are, when they are stacked.
bool is_transposed(const Column& column) { return dynamic_cast<const ChannelsFirst*>(&column) != nullptr; }

ImageLayout only_one(bool is_first, bool is_last) {
  return is_first == is_last ? unknown : is_first ? channels_first : channels_last;
}

// Of examples with those three sizes, or unknown if they could be either. Images mostly have few channels, and are
// often square.
ImageLayout likely_layout(const Shape& example) {
  constexpr int64_t kFew = 4;
  const int64_t front = example[0];
  const int64_t middle = example[1];
  const int64_t back = example[2];
  if (front <= kFew && (back > kFew || front * back == 1)) return channels_first;
  if (middle == back && front != middle) return back == 3 && front > kFew ? unknown : channels_first;
  if (middle == front && back != middle) return back < front ? channels_last : unknown;
  if (back > kFew) return front < back ? channels_first : unknown;
  if (front > kFew) return channels_last;
  return back == 1 || back == 3 ? unknown : channels_first;
}

}  // namespace

ColumnPtr with_channels_first(ColumnPtr images) {
  Column::Format format = images->format();
  format.shape = channels_to_front(format.shape);
  return std::make_shared<ChannelsFirst>(std::move(format), std::move(images));
}

ImageConformer::ImageConformer(Schema& schema, const ReadOptions& options, Names& notes)
    : schema_(schema),
      options_(options),
      notes_(notes),
      is_training_(schema.layout == unknown),
      trained_(options.images.trained) {}

ImageLayout ImageConformer::layout_of(const Column& images) const {
  const Shape given = images.example_shape();
  if (is_training_ && options_.layout != unknown) return options_.layout;
  const bool has_trained = trained_.size() == 3;
  const std::array clues{only_one(given == trained_, channels_to_front(given) == trained_),
                         has_trained ? only_one(given[0] == trained_[0], given[2] == trained_[0]) : unknown,
                         options_.layout, schema_.layout, likely_layout(given)};
  for (const ImageLayout layout : clues) {
    if (layout != unknown) return layout;
  }
  refuse(
      "{} has shape {}, which could be images [N, C, H, W] or [N, H, W, C]; set data.layout to channels_first or "
      "channels_last",
      images.name(), to_text(images.format().shape));
}

ColumnPtr ImageConformer::input(ColumnPtr column, bool is_from_file) {
  if (!is_image(*column)) return column;
  const bool are_files = holds_image_files(*column);
  if (schema_.format == 1)
    return are_files || !schema_.has_pixels ? column : at_trained_scale(column, schema_, options_, notes_);
  if (are_files) {
    latest_layout_ = unknown;
  } else if (is_transposed(*column)) {
    latest_layout_ = channels_last;
  } else {
    latest_layout_ = is_from_file ? layout_of(*column) : channels_first;
    if (latest_layout_ == channels_last) column = with_channels_first(column);
  }
  if (schema_.layout == unknown) {
    schema_.layout = latest_layout_ == channels_last ? channels_last : channels_first;
    trained_ = column->example_shape();
  }
  if (is_training_) fix_levels(*column, schema_);
  return are_files ? column : at_trained_scale(column, schema_, options_, notes_);
}

ImageLayout ImageConformer::layout_of_target(const Shape& target, const Shape& input) const {
  const auto has_sides_at = [&](size_t axis) { return target[axis] == input[1] && target[axis + 1] == input[2]; };
  for (const ImageLayout layout : {only_one(has_sides_at(1), has_sides_at(0)), latest_layout_, options_.layout}) {
    if (layout != unknown) return layout;
  }
  return likely_layout(target);
}

ColumnPtr ImageConformer::target(ColumnPtr column, const Column& input) const {
  if (schema_.format == 1 || !is_image(input)) return column;
  if (is_image(*column) && !is_transposed(*column) &&
      layout_of_target(column->example_shape(), input.example_shape()) == channels_last)
    column = with_channels_first(column);
  // An autoencoder of fractions must meet them on both sides.
  const bool has_been_scaled = !schema_.has_pixels && input.format().scale == kPixelScale;
  return has_been_scaled && is_scaled_from(input, *column) ? with_scale(column, kPixelScale) : column;
}

}  // namespace lockstep

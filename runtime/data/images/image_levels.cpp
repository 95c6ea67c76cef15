#include "runtime/data/images/image_levels.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

#include "kernels/core/error.hpp"
#include "runtime/data/image_files/image_files.hpp"

namespace lockstep {
namespace {

constexpr float kWhiteByte = 255, kWhiteWord = 65'535;

class Rescaled : public Column {
 public:
  Rescaled(Format format, ColumnPtr stored) : Column(std::move(format)), stored_(std::move(stored)) {}

  void read(int64_t first, int64_t count, void* out) const override { stored_->read(first, count, out); }
  void pick(std::span<const int> examples, void* out) const override { stored_->pick(examples, out); }
  void prefetch(int64_t example) const override { stored_->prefetch(example); }
  Origin origin(int64_t example) const override { return stored_->origin(example); }

 private:
  ColumnPtr stored_;
};

bool holds_bytes(const Column& images) { return images.format().scale == kPixelScale; }

// For a model whose training images were scaled from whole levels to 0 to 1.
float scale_for_pixels(const Column& images, const Schema& schema, const ReadOptions& options) {
  if (holds_bytes(images) || !options.checks_pixels) return images.format().scale;
  const LevelSample sample(images);
  const Levels given = sample.levels();
  if (given == Levels::bits && schema.levels == Levels::bits) return kPixelScale;
  if (given <= Levels::fractions) return 1;
  const bool is_deep = schema.levels == Levels::words;
  if (sample.is_whole && given <= (is_deep ? Levels::words : Levels::bytes))
    return is_deep ? kDeepPixelScale : kPixelScale;
  refuse(
      "{} has images with values from {:.4g} to {:.4g}, but the model takes pixels; save them as {}, or as floats from "
      "0 to 1 that are not standardized, or set data.check_pixels to false if they are meant so",
      images.name(), sample.least, sample.greatest, is_deep ? "uint16" : "uint8");
}

// For a model that took its training images as they were. Only if those went up to 1 can levels mean another scale.
float scale_for_numbers(const Column& images, const Schema& schema, const ReadOptions& options) {
  if (schema.levels > Levels::fractions || !options.checks_pixels) return 1;
  const LevelSample sample(images);
  if (!sample.is_whole || sample.levels() != Levels::bytes) return 1;
  // Small counts are no levels: a 2 may well follow a training set of 0 and 1.
  constexpr float kDarkest = 16;
  const bool are_levels = schema.levels == Levels::bits ? sample.greatest == kWhiteByte
                                                        : holds_bytes(images) || sample.greatest >= kDarkest;
  return are_levels ? kPixelScale : 1;
}

}  // namespace

LevelSample::LevelSample(const Column& images) : least(INFINITY), greatest(-INFINITY) {
  constexpr int kExamples = 64;
  std::vector<double> values(images.example_elements());
  for (int64_t example = 0; example < images.examples(); example += ceil_div(images.examples(), kExamples)) {
    images.read_exact(example, 1, values.data());
    for (const double value : values) {
      const auto stored = static_cast<float>(value / images.format().scale);
      least = std::min(least, stored);
      greatest = std::max(greatest, stored);
      is_whole = is_whole && stored == std::floor(stored);
    }
  }
}

Levels LevelSample::levels() const {
  constexpr float kOvershoot = 0.25F;  // from resampling or added noise
  const auto fits = [&](float white) {
    const float margin = is_whole ? 0 : kOvershoot * white;
    return least >= -margin && greatest <= white + margin;
  };
  if (fits(1)) return is_whole ? Levels::bits : Levels::fractions;
  if (least < -greatest / 8) return Levels::other;  // centred on 0
  return fits(kWhiteByte) ? Levels::bytes : fits(kWhiteWord) ? Levels::words : Levels::other;
}

ColumnPtr with_scale(ColumnPtr column, float scale, bool is_standardized) {
  Column::Format format = column->format();
  if (format.scale == scale && format.is_standardized == is_standardized) return column;
  format.scale = scale;
  format.is_standardized = is_standardized;
  return std::make_shared<Rescaled>(std::move(format), std::move(column));
}

bool is_scaled_from(const Column& fractions, const Column& levels) {
  constexpr int kCompared = 16;
  const int count = levels.examples();
  if (count != fractions.examples() || levels.example_elements() != fractions.example_elements()) return false;
  const auto is_same = [](float fraction, float level) { return std::round(fraction / kPixelScale) == level; };
  for (int64_t example = 0; example < count; example += ceil_div(count, kCompared)) {
    if (!std::ranges::equal(fractions.values(example, 1), levels.values(example, 1), is_same)) return false;
  }
  return true;
}

void fix_levels(const Column& images, Schema& schema) {
  const bool are_files = holds_image_files(images);
  if (schema.levels == Levels::unknown && !schema.has_pixels) {
    schema.has_pixels = are_files || holds_bytes(images);
    schema.levels = are_files ? Levels::bytes : LevelSample(images).levels();
  }
  if (schema.has_pixels && are_files && images.format().type != DType::u8) schema.levels = Levels::words;
}

ColumnPtr at_trained_scale(const ColumnPtr& images, const Schema& schema, const ReadOptions& options, Names& notes) {
  if (!schema.has_pixels && schema.levels == Levels::unknown) return images;
  const float scale = (schema.has_pixels ? scale_for_pixels : scale_for_numbers)(*images, schema, options);
  if (scale != 1 && !(schema.has_pixels && holds_bytes(*images))) {
    notes.push_back(fmt::format("{} holds levels up to {:.0f}, which are scaled to the 0 to 1 that the model knows",
                                images->name(), 1 / scale));
  }
  return with_scale(images, scale);
}

float white_for(const Schema& schema, const ReadOptions& options, const std::filesystem::path& file) {
  if (schema.has_pixels || schema.levels <= Levels::fractions || !options.checks_pixels) return 1;
  if (schema.levels != Levels::other) return schema.levels == Levels::bytes ? kWhiteByte : kWhiteWord;
  refuse(
      "{} is an image file, but the model was trained on numbers that are no plain levels, such as standardised ones; "
      "give it an array that is prepared alike, or set data.check_pixels to false for pixels from 0 to 1",
      file.string());
}

}  // namespace lockstep

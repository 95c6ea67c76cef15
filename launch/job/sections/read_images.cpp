#include "launch/job/sections/read_images.hpp"

#include <algorithm>

namespace lockstep {
namespace {

constexpr int kLongestSide = 8192;
// In the order of their enums, after `unknown`.
const Names kLayoutNames{"channels_first", "channels_last"};
const Names kLevelNames{"bits", "fractions", "bytes", "words", "other"};
// The first three are in the order of Crop.
const Names kAugmentationNames{"flip", "random_crop", "random_resized_crop", "mixup", "cutmix"};

Shape read_sides(const Entry& entry) {
  Shape sides;
  for (const Entry& side : entry.one_or_more()) sides.push_back(side.whole({1, kLongestSide}));
  if (sides.empty() || sides.size() > 2) entry.refuse("expected a number, or [height, width]");
  return sides;
}

void read_bounds(const Entry& entry, const Range& range, float& least, float& most) {
  const std::vector<Entry> bounds = entry.one_or_more();
  if (bounds.size() != 2) entry.refuse("expected [least, most]");
  least = bounds[0].number(range);
  most = bounds[1].number(range);
  if (least > most) entry.refuse("expected [least, most], but the first is the greater");
}

}  // namespace

ImageOptions read_image_options(const Entry& entry) {
  ImageOptions options;
  entry.section([&](Section& keys) {
    if (const auto channels = keys.find("channels")) options.channels = channels->one_of({"1", "3"}) == 0 ? 1 : 3;
    if (const auto bits = keys.find("bits")) options.bits = bits->one_of({"8", "16"}) == 0 ? 8 : 16;
    if (const auto resize = keys.find("resize")) options.size = options.resize = read_sides(*resize);
    const auto size = keys.find("size");
    if (!size) return;
    options.size = read_sides(*size);
    const Shape& resize = options.resize;
    if (!resize.empty() && (resize.front() < options.size.front() || resize.back() < options.size.back()))
      size->refuse("it is cut from the resized image, so it cannot be larger than `resize`");
  });
  if (options.size.size() == 1) options.size.push_back(options.size.front());
  return options;
}

ImageLayout read_layout(const Entry& entry) { return static_cast<ImageLayout>(entry.one_of(kLayoutNames) + 1); }

void read_image_form(Section& keys, Schema& schema) {
  const auto layout = keys.find("layout");
  schema.layout = layout ? read_layout(*layout) : ImageLayout::channels_first;
  if (const auto levels = keys.find("levels")) schema.levels = static_cast<Levels>(levels->one_of(kLevelNames) + 1);
}

void add_image_form(YAML::Node& fitted, const Schema& schema) {
  if (schema.layout == ImageLayout::channels_last) fitted["layout"] = kLayoutNames.back();
  if (schema.levels != Levels::unknown) fitted["levels"] = kLevelNames[static_cast<size_t>(schema.levels) - 1];
}

Augmentation read_augmentation(const Entry& entry) {
  Augmentation all;
  for (const Entry& item : entry.one_or_more()) {
    item.choice(kAugmentationNames, [&](size_t index, Section& keys) {
      if (const std::string& name = kAugmentationNames[index]; name == "mixup" || name == "cutmix") {
        float& alpha = name == "mixup" ? all.mixup : all.cutmix;
        if (alpha > 0) item.refuse("give " + name + " at most once");
        alpha = keys.number("alpha", 1, {0.001, 1000});
        return;
      }
      const auto crop = static_cast<Crop>(index);
      if (crop == Crop::none ? all.flip > 0 : all.crop != Crop::none) item.refuse("give at most one crop and one flip");
      if (crop == Crop::none) {
        all.flip = keys.number("p", 0.5F, {0, 1});
        return;
      }
      all.crop = crop;
      if (crop == Crop::padded) {
        all.padding = keys.whole("padding", 0, {0, kLongestSide});
        return;
      }
      read_bounds(keys.or_default("scale", "[0.08, 1]"), {0, 1, true}, all.least_scale, all.most_scale);
      read_bounds(keys.or_default("ratio", "[0.75, 1.3333334]"), {0.01, 100}, all.least_ratio, all.most_ratio);
    });
  }
  return all;
}

}  // namespace lockstep

#include "runtime/data/loading/augmenter.hpp"

#include <algorithm>
#include <vector>

#include "kernels/batch/pixel_targets.cuh"
#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "runtime/data/image_files/mask_files.hpp"
#include "runtime/data/loading/given_batches.hpp"
#include "runtime/data/schema/standardization.hpp"

namespace lockstep {
namespace {

// From the two axes that end `from_end` before the shape does.
Extent sides_of(const Shape& shape, size_t from_end = 0) {
  return {static_cast<int>(shape[shape.size() - from_end - 2]), static_cast<int>(shape[shape.size() - from_end - 1])};
}

void check_can_mix(const DataSet& set) {
  if (given_input(set) != nullptr)
    refuse("mixup and cutmix need a training set, since a rank reads only its share of a given batch; mix it yourself");
  for (const std::string& name : set.input_names()) {
    if (const DataSet part = set.of_input(name); part.length)
      refuse("{} holds sequences of different lengths, which cannot be mixed; remove mixup and cutmix", part.name());
  }
}

}  // namespace

Augmenter::Augmenter(const DataSet& set, const Augmentation& augmentation) : on_device_(augmentation) {
  if (augmentation.mixes()) check_can_mix(set);
  std::vector<ColumnPtr> images;
  for (const std::string& name : set.input_names()) {
    if (const ColumnPtr input = set.of_input(name).input; input->format().shape.size() == 4) images.push_back(input);
  }
  if (images.empty()) {
    if (!augmentation.moves() && augmentation.cutmix <= 0) return;
    refuse("data.augment needs images [N, C, H, W] for all but mixup, but {} has shape {}", set.name(),
           to_text(set.first_input().format().shape));
  }
  image_ = sides_of(images[0]->format().shape);
  for (const ColumnPtr& other : images) {
    if (needs_one_size() && !has_sides_of_image(*other)) {
      refuse("crops and cutmix need images of one size, but {} has shape {} and {} has {}; resize one, or only flip",
             images[0]->name(), to_text(images[0]->format().shape), other->name(), to_text(other->format().shape));
    }
  }

  // An array beside the files has only the pixels that an example holds, so the crop must then come from those.
  // Masks need the device too if they are standardised, or if it must leave padding out of the loss.
  const auto needs_device = [&](const ColumnPtr& column) {
    if (as_mask_files(column->origin(0)) == nullptr) return has_sides_of_image(*column) && !holds_image_files(*column);
    return augmentation.padding > 0 || Standardization::undo(column).first != column;
  };
  if (augmentation.crop == Crop::none || std::ranges::any_of(set.columns(), needs_device)) return;
  const auto cuts_nothing = [](const ColumnPtr& files) { return ImageOrigin(*files).files->framing().cuts_nothing(); };
  if (augmentation.crop == Crop::padded && std::ranges::all_of(images, cuts_nothing)) return;
  on_host_ = augmentation;
  on_device_.crop = Crop::none;
}

bool Augmenter::has_sides_of_image(const Column& column) const {
  return column.example_shape().size() > 1 && sides_of(column.format().shape) == image_;
}

void Augmenter::check_can_follow(const Column& target, const Shape& rows, bool are_pixels) const {
  if (!needs_one_size() && !on_device_.moves() && on_host_.crop == Crop::none) return;
  if (!are_pixels && has_sides_of_image(target)) {
    refuse(
        "data.augment would move the images, but not their targets of shape {} in {}, since the model's output is "
        "no image; remove it",
        to_text(target.example_shape()), target.name());
  }
  if (are_pixels && (needs_one_size() || on_host_.crop != Crop::none) && sides_of(rows) != image_) {
    refuse("crops and cutmix need targets of the images' size, {} x {}, but {} has shape {}; resize them, or only flip",
           image_.height, image_.width, target.name(), to_text(target.format().shape));
  }
}

bool Augmenter::crops_on_host(const Column& column) const {
  return on_host_.crop != Crop::none && (holds_image_files(column) || as_mask_files(column.origin(0)) != nullptr);
}

void Augmenter::read_cropped(const Column& files, const Cursor& cursor, std::span<const int> examples,
                             std::byte* out) const {
  for (const int example : examples) {
    const auto choose = [&](Extent whole) {
      return on_host_.choose(cursor.sharding.seed, cursor.epoch(), example, whole, image_);
    };
    const Column::Origin origin = files.origin(example);
    if (const MaskFiles* masks = as_mask_files(origin)) {
      masks->read_crop(origin.example, on_host_.crop, choose, files.format().type, out);
    } else {
      ImageOrigin(files, example).files->read_crop(origin.example, on_host_.crop, choose, files.format().type, out);
    }
    out += files.example_bytes();
  }
}

Buffer Augmenter::views(const BatchSlots& batch_slots, Extent size) const {
  if (!on_device_.moves()) return batch_slots.source_rows;
  const int slots = batch_slots.source_rows.rows();
  return batch_slots.cursor.graph().compute(
      portable(ChooseViews{slots, on_device_, size, batch_slots.are_partners ? 1 : 0}), {batch_slots.cursor},
      {DType::i32, {slots, sizeof(View) / sizeof(int)}});
}

Buffer Augmenter::gather_pixels(const BatchSlots& batch_slots, const Column& column, Buffer source, const Spec& batch,
                                const GatherOptions& options) const {
  const int elements = column.example_elements();
  const GatherPixelTargets body{.source = {column.format().type, 0, elements, elements},
                                .batch = batch.layout(),
                                .image = sides_of(batch.shape, 1),
                                .scale = column.format().scale,
                                .stretches = on_device_.crop == Crop::resized ? 1 : 0,
                                .blends = options.follows == Follows::blending ? 1 : 0,
                                .has_ignored = options.ignored ? 1 : 0,
                                .ignored = options.ignored.value_or(0)};
  return source.graph().compute(portable(body), {source, batch_slots.source_rows, views(batch_slots, body.image)},
                                batch);
}

Buffer Augmenter::shares(const BatchSlots& batch_slots, const Spec& rows, bool are_pixels) const {
  const bool is_padded = are_pixels && on_device_.crop == Crop::padded;
  if (!is_padded && !batch_slots.mix) return {};
  const Buffer sources = batch_slots.source_rows;
  const TargetShares body{.slots = sources.rows(),
                          .image = are_pixels ? sides_of(rows.shape, 1) : Extent{1, rows.rows() / sources.rows()},
                          .has_pixels = are_pixels ? 1 : 0,
                          .is_padded = is_padded ? 1 : 0,
                          .is_mixed = batch_slots.mix ? 1 : 0,
                          .of_partners = batch_slots.are_partners ? 1 : 0};
  return sources.graph().compute(
      portable(body),
      {sources, is_padded ? views(batch_slots, body.image) : sources, batch_slots.mix ? batch_slots.mix : sources},
      rows);
}

}  // namespace lockstep

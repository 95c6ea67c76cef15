#pragma once

#include "runtime/data/loading/loader.hpp"

namespace lockstep {

// What a set's augmentation means for all its columns: one view of each example, and one mix of each batch.
class Augmenter {
 public:
  // Refuses what cannot be done to the set's inputs.
  Augmenter(const DataSet& set, const Augmentation& augmentation);

  // Without the crop, if the host does that.
  const Augmentation& on_device() const { return on_device_; }
  // The size of the first input that is an image.
  Extent image() const { return image_; }

  // Refuses a target that should follow the images, but cannot. `rows` is the shape of one example's rows of outputs.
  void check_can_follow(const Column& target, const Shape& rows, bool are_pixels) const;

  bool crops_on_host(const Column& column) const;
  // Reads `examples` of image files or their masks, with the host's crop for the batch at `cursor`.
  void read_cropped(const Column& files, const Cursor& cursor, std::span<const int> examples, std::byte* out) const;

  // A View for each slot. If the device moves nothing, this is some other buffer.
  Buffer views(const BatchSlots& batch_slots, Extent size) const;
  // A batch [slots, H, W, C] of targets or weights, cropped and flipped as the images are.
  Buffer gather_pixels(const BatchSlots& batch_slots, const Column& column, Buffer source, const Spec& batch,
                       const GatherOptions& options) const;
  // How much each of the `rows` of targets counts: its share of the mix, and nothing where a crop brought in padding.
  // Empty if they all count in full.
  Buffer shares(const BatchSlots& batch_slots, const Spec& rows, bool are_pixels) const;

 private:
  bool needs_one_size() const { return on_device_.crop != Crop::none || on_device_.cutmix > 0; }
  bool has_sides_of_image(const Column& column) const;

  Augmentation on_host_, on_device_;
  Extent image_{};
};

}  // namespace lockstep

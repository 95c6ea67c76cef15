#pragma once

#include "kernels/batch/images.cuh"
#include "runtime/data/loading/augmenter.hpp"
#include "runtime/data/schema/standardization.hpp"

namespace lockstep {

// What goes to the device in place of an input: for images, their bytes as they are.
ColumnPtr stored_images(const ColumnPtr& input);

// Divides the work on a set's images between host and device. The host decodes files, and crops them where the crop
// needs more than an example holds. The device does all else as it gathers, so bytes stay bytes until then.
class ImageFeed {
 public:
  // Null if `input` needs neither.
  static std::shared_ptr<ImageFeed> of(const ColumnPtr& input, std::shared_ptr<const Augmenter> augmenter);
  ImageFeed(const ColumnPtr& input, std::shared_ptr<const Augmenter> augmenter);

  const ColumnPtr& stored() const { return stored_; }
  bool must_stream() const;

  Buffer gather(const BatchSlots& batch_slots, Buffer source, const Spec& batch) const;
  void load(Device& device);

 private:
  ColumnPtr stored_;
  Extent image_;
  std::shared_ptr<const Augmenter> augmenter_;
  std::vector<ChannelScale> scales_;
  std::shared_ptr<Region> device_scales_;
};

}  // namespace lockstep

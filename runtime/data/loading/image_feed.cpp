#include "runtime/data/loading/image_feed.hpp"

#include "kernels/core/portable.hpp"
#include "runtime/data/image_files/image_files.hpp"

namespace lockstep {

// Arrays of floats are standardised on the host, where that comes before any rounding.
ColumnPtr stored_images(const ColumnPtr& input) {
  if (input->format().shape.size() != 4) return input;
  const ColumnPtr raw = Standardization::undo(input).first;
  return raw->format().type == DType::u8 || holds_image_files(*raw) ? raw : input;
}

std::shared_ptr<ImageFeed> ImageFeed::of(const ColumnPtr& input, std::shared_ptr<const Augmenter> augmenter) {
  if (input->format().shape.size() != 4) return nullptr;
  const bool is_augmented = augmenter->on_device().moves() || augmenter->on_device().mixes();
  if (!is_augmented && stored_images(input) == input && !holds_image_files(*input)) return nullptr;
  return std::make_shared<ImageFeed>(input, std::move(augmenter));
}

ImageFeed::ImageFeed(const ColumnPtr& input, std::shared_ptr<const Augmenter> augmenter)
    : stored_(stored_images(input)),
      image_{static_cast<int>(input->format().shape[2]), static_cast<int>(input->format().shape[3])},
      augmenter_(std::move(augmenter)) {
  const auto [raw, scaling] = Standardization::undo(input);
  for (int64_t channel = 0; channel < input->format().shape[1]; ++channel) {
    const double factor = scaling ? 1 / scaling.deviation[channel] : 1;
    const auto black = static_cast<float>(scaling ? -scaling.mean[channel] * factor : 0);
    scales_.push_back(stored_ == raw ? ChannelScale{static_cast<float>(raw->format().scale * factor), black, black}
                                     : ChannelScale{1, 0, black});
  }
  device_scales_ = make_region(std::span(scales_).size_bytes());
}

// Every rank would decode the whole of a resident set before its first step.
bool ImageFeed::must_stream() const {
  constexpr size_t kMostDecodedOnce = size_t{2} << 30U;
  return augmenter_->crops_on_host(*stored_) ||
         (holds_image_files(*stored_) && stored_->examples() * stored_->example_bytes() > kMostDecodedOnce);
}

Buffer ImageFeed::gather(const BatchSlots& batch_slots, Buffer source, const Spec& batch) const {
  KernelGraph& graph = source.graph();
  const Augmentation& on_device = augmenter_->on_device();
  const int elements = stored_->example_elements();
  const GatherImages body{.source = {stored_->format().type, 0, elements, elements},
                          .batch = batch.layout(),
                          .image = image_,
                          .has_views = on_device.moves() ? 1 : 0,
                          .stretches = on_device.crop == Crop::resized ? 1 : 0};
  const Buffer views = augmenter_->views(batch_slots, image_);
  std::vector inputs{source, batch_slots.source_rows, graph.opaque(device_scales_), views};
  if (!batch_slots.mix) return graph.compute(portable(body), inputs, batch);
  inputs.insert(inputs.end(),
                {batch_slots.partner_rows, augmenter_->views(batch_slots.partners(), image_), batch_slots.mix});
  return graph.compute(portable(GatherMixedImages{body}), inputs, batch);
}

void ImageFeed::load(Device& device) {
  device.copy_now(device_scales_->data(device), scales_.data(), device_scales_->bytes);
}

}  // namespace lockstep

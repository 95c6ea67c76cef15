#include "runtime/data/loading/image_feed.hpp"

#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "runtime/data/image_files/image_files.hpp"

namespace lockstep {

std::shared_ptr<ImageFeed> ImageFeed::of(const ColumnPtr& input, const Augmentation& augmentation) {
  if (input->format().shape.size() != 4) return nullptr;
  auto feed = std::make_shared<ImageFeed>(input, augmentation);
  return augmentation.is_on() || feed->stored() != input || holds_image_files(*input) ? feed : nullptr;
}

ImageFeed::ImageFeed(const ColumnPtr& input, const Augmentation& augmentation)
    : image_{static_cast<int>(input->format().shape[2]), static_cast<int>(input->format().shape[3])},
      on_device_(augmentation) {
  // Arrays of floats are standardised on the host, where that comes before any rounding.
  const auto [raw, scaling] = Standardization::undo(input);
  stored_ = raw->format().type == DType::u8 || holds_image_files(*raw) ? raw : input;
  for (int64_t channel = 0; channel < input->format().shape[1]; ++channel) {
    const double factor = scaling ? 1 / scaling.deviation[channel] : 1;
    const auto black = static_cast<float>(scaling ? -scaling.mean[channel] * factor : 0);
    scales_.push_back(stored_ == raw ? ChannelScale{static_cast<float>(raw->format().scale * factor), black, black}
                                     : ChannelScale{1, 0, black});
  }
  device_scales_ = make_region(std::span(scales_).size_bytes());

  const ImageFiles* files = ImageOrigin(*stored_).files;
  if (files == nullptr || (augmentation.crop == Crop::padded && files->framing().cuts_nothing())) return;
  on_host_ = augmentation;
  on_device_.crop = Crop::none;
}

// Every rank would decode the whole of a resident set before its first step.
bool ImageFeed::must_stream() const {
  constexpr size_t kMostDecodedOnce = size_t{2} << 30U;
  return on_host_.crop != Crop::none ||
         (holds_image_files(*stored_) && stored_->examples() * stored_->example_bytes() > kMostDecodedOnce);
}

void ImageFeed::pick(const Cursor& cursor, std::span<const int> examples, std::byte* out) const {
  if (on_host_.crop == Crop::none) return stored_->pick(examples, out);
  for (const int example : examples) {
    const auto choose = [&](Extent whole) {
      return on_host_.choose(cursor.sharding.seed, cursor.epoch(), example, whole, image_);
    };
    const ImageOrigin origin(*stored_, example);
    origin.files->read_crop(origin.example, on_host_.crop, choose, stored_->format().type, out);
    out += stored_->example_bytes();
  }
}

Buffer ImageFeed::gather(const BatchSlots& batch_slots, Buffer source, const Spec& batch) const {
  KernelGraph& graph = source.graph();
  const int slots = batch_slots.source_rows.rows();
  Buffer views = batch_slots.source_rows;  // not read, unless it is replaced
  if (on_device_.is_on()) {
    views = graph.compute(portable(ChooseViews{slots, on_device_, image_}), {batch_slots.cursor},
                          {DType::i32, {slots, sizeof(View) / sizeof(int)}});
  }
  const int elements = stored_->example_elements();
  const GatherImages body{.source = {stored_->format().type, 0, elements, elements},
                          .batch = batch.layout(),
                          .image = image_,
                          .has_views = on_device_.is_on() ? 1 : 0,
                          .stretches = on_device_.crop == Crop::resized ? 1 : 0};
  return graph.compute(portable(body), {source, batch_slots.source_rows, graph.opaque(device_scales_), views}, batch);
}

void ImageFeed::load(Device& device) {
  device.copy_now(device_scales_->data(device), scales_.data(), device_scales_->bytes);
}

}  // namespace lockstep

#include "runtime/data/loading/loader.hpp"

#include <algorithm>
#include <cstddef>

#include "kernels/batch/mixing.cuh"
#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "runtime/data/loading/augmenter.hpp"
#include "runtime/data/loading/given_batches.hpp"
#include "runtime/data/loading/image_feed.hpp"
#include "runtime/data/schema/weights.hpp"
#include "runtime/formats/bytes/watched_file.hpp"

namespace lockstep {

Loader::Loader(Device& device, DataSet set, const Sharding& sharding, bool resident, const Augmentation& augmentation)
    : device_(device),
      set_(std::move(set)),
      given_(given_input(set_)),
      cursor_{sharding},
      augmenter_(std::make_shared<Augmenter>(set_, augmentation)),
      resident_(resident && given_ == nullptr),
      carried_{sharding.micro_batches} {
  for (const std::string& name : set_.input_names()) {
    const ColumnPtr input = set_.of_input(name).input;
    if (const auto feed = ImageFeed::of(input, augmenter_)) {
      images_[input] = {feed};
      resident_ = resident_ && !feed->must_stream();
    }
  }
}

bool Loader::mixes() const { return augmenter_->on_device().mixes(); }

const ColumnPtr& Loader::in_unit(const ColumnPtr& weights, double unit) {
  return weights_.try_emplace({weights, unit}, divided(weights, unit)).first->second;
}

bool Loader::may_have(const ColumnPtr& targets, int value) {
  constexpr int64_t kMostSearched = int64_t{1} << 25U;
  const Column& target = *targets;
  if (const int bound = target.format().index_bound; bound > 0) return value >= 0 && value < bound;
  if (given_ != nullptr || element_count(target.format().shape) > kMostSearched) return true;
  const auto [known, is_new] = has_target_.try_emplace({targets, value}, false);
  const int64_t chunk = examples_per_piece(target);
  for (int64_t first = 0; is_new && !known->second && first < target.examples(); first += chunk)
    known->second = std::ranges::count(target.values(first, std::min(chunk, target.examples() - first)), value) > 0;
  return known->second;
}

BatchSlots Loader::deal(KernelGraph& graph) const {
  const Spec per_slot{DType::i32, {sharding().slots, 1}};
  BatchSlots batch_slots{graph.opaque(device_cursor_), graph.temporary(per_slot), graph.temporary(per_slot)};
  const int stages = resident_ ? 0 : Prefetcher::kStages;
  if (!mixes()) {
    graph.add(portable(Deal{sharding().slots, stages}), {batch_slots.cursor},
              {batch_slots.source_rows, batch_slots.filled});
    return batch_slots;
  }
  batch_slots.partner_rows = graph.temporary(per_slot);
  batch_slots.mix = graph.temporary({DType::i32, {1, sizeof(Mix) / sizeof(int)}});
  graph.add(portable(DealPairs{sharding().slots, stages, augmenter_->on_device(), augmenter_->image()}),
            {batch_slots.cursor},
            {batch_slots.source_rows, batch_slots.filled, batch_slots.partner_rows, batch_slots.mix});
  return batch_slots;
}

std::shared_ptr<Region> Loader::region_for(const Column& column) const {
  const size_t examples =
      resident_ ? set_.examples() : size_t{Prefetcher::kStages} * (sharding().slots + (mixes() ? 1 : 0));
  return make_region(examples * column.example_bytes());
}

const std::shared_ptr<Region>& Loader::source_of(const ColumnPtr& column) {
  return sources_.try_emplace(column, region_for(*column)).first->second;
}

Buffer Loader::gather(const BatchSlots& batch_slots, const ColumnPtr& column, const Spec& batch,
                      const GatherOptions& options) {
  KernelGraph& graph = batch_slots.cursor.graph();
  batch.check_size();
  if (options.follows != Follows::no && augmenter_->on_device().moves())
    return augmenter_->gather_pixels(batch_slots, *column, graph.opaque(source_of(column)), batch, options);
  if (options.is_input && images_.contains(column)) {
    auto& [feed, source] = images_.at(column);
    if (!source) source = region_for(*feed->stored());
    return feed->gather(batch_slots, graph.opaque(source), batch);
  }
  const int elements = column->example_elements();
  const Gather body{.source = {column->format().type, 0, elements, elements},
                    .batch = batch.layout(),
                    .rows_per_example = batch.rows() / sharding().slots,
                    .channels_first = options.channels_first ? 1 : 0,
                    .ragged = options.lengths ? 1 : 0,
                    .scale = column->format().scale};
  if (options.is_input && mixes()) {
    if (batch.type == DType::i32)
      refuse("{} holds tokens, which cannot be mixed; remove mixup and cutmix", column->name());
    return graph.compute(
        portable(GatherMixed{body}),
        {graph.opaque(source_of(column)), batch_slots.source_rows, batch_slots.partner_rows, batch_slots.mix}, batch);
  }
  return graph.compute(portable(body),
                       {graph.opaque(source_of(column)), batch_slots.source_rows,
                        options.lengths ? options.lengths : batch_slots.filled},
                       batch);
}

void Loader::load() {
  std::vector<Prefetcher::Ring> rings;
  rings.reserve(sources_.size() + images_.size());
  const auto add_ring = [&](const ColumnPtr& column, const std::shared_ptr<Region>& region) {
    rings.push_back({column, region});
    if (augmenter_->crops_on_host(*column))
      rings.back().pick = std::bind_front(&Augmenter::read_cropped, augmenter_, std::cref(*column));
  };
  for (const auto& [column, region] : sources_) add_ring(column, region);
  for (const auto& [input, images] : images_) {
    if (!images.source) continue;
    images.feed->load(device_);
    add_ring(images.feed->stored(), images.source);
  }
  if (given_ != nullptr) given_sizes_.data(device_);
  if (resident_) {
    for (const Prefetcher::Ring& ring : rings) upload(*ring.column, *ring.on_device);
    check_watched_files();
  } else {
    prefetcher_ = std::make_unique<Prefetcher>(device_, std::move(rings), log_, mixes());
  }
}

void Loader::upload(const Column& column, Region& region) {
  constexpr size_t kChunkBytes = size_t{16} << 20U;
  const size_t bytes = column.example_bytes();
  const int64_t chunk = std::clamp<int64_t>(static_cast<int64_t>(kChunkBytes / bytes), 1, column.examples());
  const int64_t piece = examples_per_piece(column);
  const auto buffer = std::make_unique_for_overwrite<std::byte[]>(chunk * bytes);
  for (int64_t first = 0; first < column.examples(); first += chunk) {
    const int64_t count = std::min(chunk, column.examples() - first);
    Crew::start(static_cast<int>(ceil_div(count, piece)), [&](int index) {
      const int64_t done = index * piece;
      column.read(first + done, std::min(piece, count - done), &buffer[done * bytes]);
    }).wait();
    device_.copy_now(region.data(device_) + first * bytes, buffer.get(), count * bytes);
  }
}

void Loader::seek(int step) {
  cursor_ = {sharding(), step};
  device_.copy_now(device_cursor_->data(device_), &cursor_, sizeof(Cursor));
  if (prefetcher_ && given_ == nullptr) prefetcher_->restart(cursor_);
}

int Loader::batch_size(int step) const {
  return given_ != nullptr ? read_as<int>(size_of_step(step)) : sharding().batch_size(step);
}

// To the cursors, each batch is a whole set of its size.
void Loader::feed_given_batch() {
  if (cursor_.micro_batch == 0) {
    cursor_.sharding.examples = given_->batch_size();
    write_as(size_of_step(cursor_.step), cursor_.sharding.examples);
    std::byte* on_device = device_cursor_->data(device_) + offsetof(Cursor, sharding) + offsetof(Sharding, examples);
    device_.stream(Lane::compute).copy(on_device, size_of_step(cursor_.step), sizeof(int));
  }
  prefetcher_->deliver_now(cursor_);
}

void Loader::feed(const std::function<void()>& launch) {
  if (given_ != nullptr) {
    feed_given_batch();
  } else if (prefetcher_) {
    prefetcher_->deliver(cursor_, holds_errors_ ? &held_error_ : nullptr);
  }
  launch();
  if (prefetcher_) prefetcher_->release(cursor_);
  cursor_.advance();
}

void Loader::release_error() {
  holds_errors_ = false;
  if (held_error_) std::rethrow_exception(std::exchange(held_error_, nullptr));
}

size_t stored_bytes(const DataSet& set) {
  size_t bytes = 0;
  if (!set) return bytes;
  DataSet stored = set;
  for (const std::string& name : set.input_names()) {
    DataSet part = set.of_input(name);
    part.input = stored_images(part.input);
    stored.set_input(name, part);
  }
  for (const ColumnPtr& column : stored.columns()) bytes += column->examples() * column->example_bytes();
  return bytes;
}

}  // namespace lockstep

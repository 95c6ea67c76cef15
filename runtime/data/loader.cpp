#include "runtime/data/loader.hpp"

#include <algorithm>

#include "kernels/batch/batch.cuh"
#include "kernels/core/portable.hpp"

namespace lockstep {

Loader::Loader(Device& device, DataSet set, const Sharding& sharding, bool resident)
    : device_(device), set_(std::move(set)), cursor_{sharding}, resident_(resident), carried_{sharding.micro_batches} {
  const size_t examples = resident ? set_.examples() : size_t{Prefetcher::kStages} * sharding.slots;
  for (const ColumnPtr& column : set_.columns()) sources_[column] = make_region(examples * column->example_bytes());
}

Dealt Loader::deal(Graph& graph) const {
  const Spec per_slot{DType::i32, {sharding().slots, 1}};
  const Dealt dealt{graph.opaque(device_cursor_), graph.temporary(per_slot), graph.temporary(per_slot)};
  graph.add(portable(Deal{sharding().slots, resident_ ? 0 : Prefetcher::kStages}), {dealt.cursor},
            {dealt.source_rows, dealt.filled});
  return dealt;
}

Value Loader::gather(const Dealt& dealt, const ColumnPtr& column, const Spec& batch,
                     const GatherOptions& options) const {
  Graph& graph = dealt.cursor.graph();
  batch.check_size();
  const int elements = column->example_elements();
  const Gather body{.source = {column->format().type, 0, elements, elements},
                    .batch = batch.layout(),
                    .rows_per_example = batch.rows() / sharding().slots,
                    .channels_first = options.channels_first ? 1 : 0,
                    .ragged = options.lengths ? 1 : 0,
                    .scale = column->format().scale};
  return graph.compute(
      portable(body),
      {graph.opaque(sources_.at(column)), dealt.source_rows, options.lengths ? options.lengths : dealt.filled}, batch);
}

void Loader::load() {
  std::vector<Prefetcher::Ring> rings;
  for (const auto& [column, region] : sources_) {
    if (resident_) {
      upload(*column, *region);
    } else {
      rings.push_back({column, region});
    }
  }
  if (!resident_) prefetcher_ = std::make_unique<Prefetcher>(device_, std::move(rings), log_);
}

void Loader::upload(const Column& column, Region& region) {
  constexpr size_t kChunkBytes = size_t{4} << 20U;
  const auto chunk =
      std::clamp<int64_t>(static_cast<int64_t>(kChunkBytes / column.example_bytes()), 1, column.examples());
  std::vector<std::byte> buffer(chunk * column.example_bytes());
  for (int64_t first = 0; first < column.examples(); first += chunk) {
    const int64_t count = std::min(chunk, column.examples() - first);
    column.read(first, count, buffer.data());
    device_.copy_now(region.data(device_) + first * column.example_bytes(), buffer.data(),
                     count * column.example_bytes());
  }
}

void Loader::seek(int step) {
  cursor_ = {sharding(), step};
  device_.copy_now(device_cursor_->data(device_), &cursor_, sizeof(Cursor));
  if (prefetcher_) prefetcher_->restart(cursor_);
}

void Loader::feed(const std::function<void()>& launch) {
  if (prefetcher_) prefetcher_->deliver(cursor_);
  launch();
  if (prefetcher_) prefetcher_->release(cursor_);
  cursor_.advance();
}

size_t stored_bytes(const DataSet& set) {
  size_t bytes = 0;
  for (const ColumnPtr& column : set.columns()) bytes += column->examples() * column->example_bytes();
  return bytes;
}

}  // namespace lockstep

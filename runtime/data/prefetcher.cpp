#include "runtime/data/prefetcher.hpp"

#include "kernels/core/marked_range.hpp"

namespace lockstep {

Prefetcher::Prefetcher(Device& device, std::vector<Ring> rings, SpanLog& log)
    : device_(device), rings_(std::move(rings)), log_(log) {
  for (Ring& ring : rings_) {
    ring.pinned = {ring.on_device->bytes, MemoryKind::host};
    ring.pinned.data(device);
    ring.on_device->data(device);
  }
  for (Stage& stage : stages_) stage = {{}, device.make_event(false), device.make_event(false)};
}

void Prefetcher::restart(const Cursor& cursor) {
  reader_.submit([] {}).get();
  ahead_ = cursor;
  // One stage stays free, so that the reader can wait for a copy that has long been queued.
  for (int i = 1; i < kStages; ++i) read_ahead();
}

void Prefetcher::read_ahead() {
  const int index = ahead_.stage(kStages);
  stages_[index].filled = reader_.submit([this, index, cursor = ahead_] {
    stages_[index].copied->wait();
    const MarkedRange range("read a batch");
    const auto start = SpanLog::Clock::now();
    const int slots = cursor.sharding.slots;
    for (int slot = 0; slot < slots && cursor.is_filled(slot); ++slot) {
      const int example = cursor.example(slot);
      for (Ring& ring : rings_) {
        ring.column->read(example, 1, ring.pinned.memory.get() + (index * slots + slot) * ring.column->example_bytes());
      }
    }
    log_.add("loader", "read a batch", start);
  });
  ahead_.advance();
}

void Prefetcher::deliver(const Cursor& cursor) {
  const int index = cursor.stage(kStages);
  Stage& stage = stages_[index];
  stage.filled.get();
  Stream& transfer = device_.stream(Lane::transfer);
  transfer.wait(*stage.consumed);
  for (Ring& ring : rings_) {
    const size_t bytes = ring.pinned.bytes / kStages;
    transfer.copy(ring.on_device->memory.get() + index * bytes, ring.pinned.memory.get() + index * bytes, bytes);
  }
  transfer.record(*stage.copied);
  device_.stream(Lane::compute).wait(*stage.copied);
  read_ahead();
}

void Prefetcher::release(const Cursor& cursor) {
  device_.stream(Lane::compute).record(*stages_[cursor.stage(kStages)].consumed);
}

}  // namespace lockstep

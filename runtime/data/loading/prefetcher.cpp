#include "runtime/data/loading/prefetcher.hpp"

#include <algorithm>
#include <atomic>
#include <numeric>

#include "kernels/batch/mixing.cuh"
#include "kernels/core/host_loop.hpp"
#include "kernels/core/marked_range.hpp"
#include "runtime/data/image_files/image_files.hpp"
#include "runtime/formats/bytes/watched_file.hpp"

namespace lockstep {
namespace {

LOCKSTEP_HOST_LOOP void scramble_all(const Scrambler scramble, std::span<unsigned> values) {
  for (unsigned& value : values) value = scramble(value);
}

}  // namespace

int examples_per_piece(const Column& column) {
  constexpr size_t kPieceBytes = size_t{256} << 10U, kCacheLine = 64;
  return holds_image_files(column) ? 1 : static_cast<int>(ceil_div(kPieceBytes, column.example_bytes() + kCacheLine));
}

// As permuted(), but each round takes all values that are still out of range, in vector registers.
std::vector<int> examples_in(const Cursor& cursor, int first_slot, int slots) {
  const Sharding& sharding = cursor.sharding;
  std::vector<int> examples(slots);
  std::iota(examples.begin(), examples.end(), cursor.place_in_epoch(first_slot));
  if (sharding.shuffle == 0) return examples;
  const Scrambler scramble(sharding.examples, sharding.seed, cursor.epoch());
  std::vector<unsigned> values(examples.begin(), examples.end());
  std::vector<int> places(slots);
  std::iota(places.begin(), places.end(), 0);
  for (size_t left = slots; left > 0;) {
    scramble_all(scramble, std::span(values).first(left));
    for (size_t i = 0, count = std::exchange(left, 0); i < count; ++i) {
      const unsigned value = values[left] = values[i];
      examples[places[left] = places[i]] = static_cast<int>(value);
      left += value >= static_cast<unsigned>(sharding.examples) ? 1 : 0;
    }
  }
  return examples;
}

Prefetcher::Prefetcher(Device& device, std::vector<Ring> rings, SpanLog& log, bool reads_partner)
    : device_(device), rings_(std::move(rings)), log_(log), reads_partner_(reads_partner) {
  for (Ring& ring : rings_) {
    ring.pinned = {ring.on_device->bytes, MemoryKind::host};
    ring.pinned.data(device);
    ring.on_device->data(device);
    piece_slots_ = std::min(piece_slots_, examples_per_piece(*ring.column));
  }
  for (Stage& stage : stages_) stage = {{}, {}, device.make_event(false), device.make_event(false)};
}

void Prefetcher::restart(const Cursor& cursor) {
  starter_.submit([] {}).get();
  for (Stage& stage : stages_) stage.reading = {};
  ahead_ = cursor;
  // One stage stays free, so that the starter can wait for a copy that has long been queued.
  for (int i = 1; i < kStages; ++i) read_ahead();
}

void Prefetcher::read_ahead() {
  struct Tally {
    std::atomic<int> done = 0;
    SpanLog::Clock::time_point start;
  };
  Stage& stage = stages_[ahead_.stage(kStages)];
  stage.begun = starter_.submit([this, &stage, cursor = ahead_] {
    device_.await(*stage.copied);
    const int slots = cursor.filled_slots();
    const int pieces = ceil_div(slots, piece_slots_);
    stage.reading = Crew::start(pieces, [=, this, tally = std::make_shared<Tally>()](int piece) {
      if (piece == 0) tally->start = SpanLog::Clock::now();
      try {
        read_piece(cursor, piece * piece_slots_, std::min(piece_slots_, slots - piece * piece_slots_));
      } catch (const InputError&) {
        check_watched_files();  // a bad value may only be the sign of a change
        throw;
      }
      if (++tally->done < pieces) return;
      check_watched_files_quickly();
      log_.add("loader", "read a batch", tally->start);
    });
  });
  ahead_.advance();
}

void Prefetcher::read_piece(const Cursor& cursor, int first_slot, int slots) {
  const MarkedRange range("read examples");
  read_examples(cursor, first_slot, examples_in(cursor, first_slot, slots));
  if (reads_partner_ && first_slot == 0)
    read_examples(cursor, cursor.sharding.slots, std::array{partner_of(cursor, 0)});
}

void Prefetcher::read_examples(const Cursor& cursor, int first_slot, std::span<const int> examples) {
  for (const Ring& ring : rings_) {
    std::byte* out = ring.pinned.memory.get() + cursor.stage(kStages) * (ring.pinned.bytes / kStages) +
                     first_slot * ring.column->example_bytes();
    ring.pick ? ring.pick(cursor, examples, out) : ring.column->pick(examples, out);
  }
}

void Prefetcher::deliver(const Cursor& cursor, std::exception_ptr* held) {
  const int index = cursor.stage(kStages);
  Stage& stage = stages_[index];
  stage.begun.get();
  try {
    stage.reading.wait();
  } catch (const std::exception&) {
    if (held == nullptr) throw;
    if (!*held) *held = std::current_exception();
    // What was left there may be out of range as an index.
    for (Ring& ring : rings_) {
      const size_t bytes = ring.pinned.bytes / kStages;
      std::fill_n(ring.pinned.memory.get() + index * bytes, bytes, std::byte{});
    }
  }
  copy_to_device(index);
  read_ahead();
}

void Prefetcher::deliver_now(const Cursor& cursor) {
  const int index = cursor.stage(kStages);
  device_.await(*stages_[index].copied);
  if (const int slots = cursor.filled_slots(); slots > 0) read_piece(cursor, 0, slots);
  copy_to_device(index);
}

void Prefetcher::copy_to_device(int index) {
  Stage& stage = stages_[index];
  Stream& transfer = device_.stream(Lane::transfer);
  transfer.wait(*stage.consumed);
  for (Ring& ring : rings_) {
    const size_t bytes = ring.pinned.bytes / kStages;
    transfer.copy(ring.on_device->memory.get() + index * bytes, ring.pinned.memory.get() + index * bytes, bytes);
  }
  transfer.record(*stage.copied);
  device_.stream(Lane::compute).wait(*stage.copied);
}

void Prefetcher::release(const Cursor& cursor) {
  device_.stream(Lane::compute).record(*stages_[cursor.stage(kStages)].consumed);
}

}  // namespace lockstep

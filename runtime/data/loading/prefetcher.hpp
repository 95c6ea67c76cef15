#pragma once

#include <array>
#include <future>
#include <memory>
#include <vector>

#include "comm/threads/crew.hpp"
#include "kernels/batch/cursor.cuh"
#include "kernels/core/region.hpp"
#include "kernels/system/worker.hpp"
#include "runtime/compiler/program/span_log.hpp"
#include "runtime/data/columns/column.hpp"

namespace lockstep {

// Streams a set that does not fit the device. The crew reads coming batches into a ring in pinned memory, and the
// transfer lane copies each into the same place of a ring on the device while earlier ones are computed.
class Prefetcher {
 public:
  static constexpr int kStages = 4;

  struct Ring {
    ColumnPtr column;
    std::shared_ptr<Region> on_device;                                            // [kStages, slots] examples
    std::function<void(const Cursor&, std::span<const int>, std::byte*)> pick{};  // in place of the column's own
    Region pinned{};
  };

  // With `reads_partner`, each stage has one more example after those: the one that its first is mixed with.
  Prefetcher(Device& device, std::vector<Ring> rings, SpanLog& log, bool reads_partner);

  // Drops what was read ahead and starts again at `cursor`. The device must be idle.
  void restart(const Cursor& cursor);
  // Makes the compute lane wait for the batch at `cursor`, which must be the next one. Throws if it could not be
  // read, unless there is a `held` to take the first such error; the batch is then all zeros.
  void deliver(const Cursor& cursor, std::exception_ptr* held);
  // The same for a batch that did not exist earlier, so that this thread reads it now. It needs no restart().
  void deliver_now(const Cursor& cursor);
  // Follows the launch that reads that batch.
  void release(const Cursor& cursor);

 private:
  struct Stage {
    std::future<void> begun;
    Crew::Work reading;  // once begun
    std::unique_ptr<Event> copied, consumed;
  };

  void read_ahead();
  void copy_to_device(int index);
  void read_piece(const Cursor& cursor, int first_slot, int slots);
  void read_examples(const Cursor& cursor, int first_slot, std::span<const int> examples);

  Device& device_;
  std::vector<Ring> rings_;
  SpanLog& log_;
  bool reads_partner_;
  std::array<Stage, kStages> stages_;
  Cursor ahead_{};
  int piece_slots_ = 1 << 20;  // how many a thread takes at a time
  Worker starter_;
};

// How many are worth waking a thread for.
int examples_per_piece(const Column& column);

// Cursor::example() for that many filled slots, several at a time.
std::vector<int> examples_in(const Cursor& cursor, int first_slot, int slots);

}  // namespace lockstep

#pragma once

#include <array>
#include <future>
#include <memory>
#include <vector>

#include "kernels/batch/cursor.cuh"
#include "kernels/core/region.hpp"
#include "kernels/core/worker.hpp"
#include "runtime/data/column.hpp"
#include "runtime/program/span_log.hpp"

namespace lockstep {

// Streams a set that does not fit the device. A thread reads coming batches into a ring in pinned memory, and the
// transfer lane copies each into the same place of a ring on the device while earlier ones are computed.
class Prefetcher {
 public:
  static constexpr int kStages = 4;

  struct Ring {
    ColumnPtr column;
    std::shared_ptr<Region> on_device;  // [kStages, slots] examples
    Region pinned{};
  };

  Prefetcher(Device& device, std::vector<Ring> rings, SpanLog& log);

  // Drops what was read ahead and starts again at `cursor`. The device must be idle.
  void restart(const Cursor& cursor);
  // Makes the compute lane wait for the batch at `cursor`, which must be the next one.
  void deliver(const Cursor& cursor);
  // Follows the launch that reads that batch.
  void release(const Cursor& cursor);

 private:
  struct Stage {
    std::future<void> filled;
    std::unique_ptr<Event> copied, consumed;
  };

  void read_ahead();

  Device& device_;
  std::vector<Ring> rings_;
  SpanLog& log_;
  std::array<Stage, kStages> stages_;
  Cursor ahead_{};
  Worker reader_;
};

}  // namespace lockstep

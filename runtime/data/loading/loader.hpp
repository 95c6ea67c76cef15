#pragma once

#include <map>
#include <memory>
#include <optional>

#include "kernels/batch/augmentation.cuh"
#include "runtime/compiler/graph/kernel_graph.hpp"
#include "runtime/compiler/store/carried_states.hpp"
#include "runtime/data/columns/data_set.hpp"
#include "runtime/data/loading/prefetcher.hpp"

namespace lockstep {

class Augmenter;
class GivenColumn;
class ImageFeed;

// The values that every batch starts from.
struct BatchSlots {
  Buffer cursor;
  Buffer source_rows;  // [slots, 1]
  Buffer filled;       // [slots, 1]: 1, or 0 for a slot that a short batch leaves empty
  // With mixup or cutmix: where the examples are that those are mixed with, and a Mix.
  Buffer partner_rows{}, mix{};
  bool are_partners = false;

  BatchSlots partners() const { return {cursor, partner_rows, filled, source_rows, mix, true}; }
};

// How targets and weights for each pixel follow an image that is cropped or flipped.
enum class Follows { no, nearest, blending };

struct GatherOptions {
  Buffer lengths{};             // if given, steps past them become 0
  bool channels_first = false;  // the column holds [C, H, W] for a batch of [H, W, C]
  bool is_input = false;        // and so is augmented
  Follows follows = Follows::no;
  std::optional<float> ignored{};  // a value that is never blended
};

// Gives one rank its share of each global batch, from a set that is resident on the device or streamed to it.
// A set of GivenBatches is streamed, and is another at each step.
class Loader {
 public:
  // Image files that cannot be decoded once and for all are streamed, whatever `resident` says.
  Loader(Device& device, DataSet set, const Sharding& sharding, bool resident, const Augmentation& augmentation = {});

  const DataSet& set() const { return set_; }
  // The column to gather for some of the set's weights: those over their unit.
  const ColumnPtr& in_unit(const ColumnPtr& weights, double unit);
  // False only if none of the targets is `value`. Large sets are not searched.
  bool may_have(const ColumnPtr& targets, int value);
  const Augmenter& augmenter() const { return *augmenter_; }
  bool is_resident() const { return resident_; }
  bool takes_given_batches() const { return given_ != nullptr; }
  const Sharding& sharding() const { return cursor_.sharding; }
  // The examples in the global batch of a step that was fed lately.
  int batch_size(int step) const;
  // The batch that the next launch will see.
  const Cursor& cursor() const { return cursor_; }

  // Belongs to the lanes that this loader reads.
  CarriedStates& carried() { return carried_; }

  SpanLog& log() { return log_; }

  BatchSlots deal(KernelGraph& graph) const;
  Buffer gather(const BatchSlots& batch_slots, const ColumnPtr& column, const Spec& batch,
                const GatherOptions& options = {});
  // Where a column will be on the device. Only those that were asked for here or gathered get there.
  const std::shared_ptr<Region>& source_of(const ColumnPtr& column);

  // Allocates, and uploads a resident set.
  void load();
  void seek(int step);
  // Calls `launch`, which must enqueue a program that reads one micro-batch and advances the device's cursor.
  void feed(const std::function<void()>& launch);

  // Until release_error(), a batch that cannot be read is fed as zeros, so that this rank keeps up with the others.
  void hold_errors() { holds_errors_ = true; }
  bool has_held_error() const { return held_error_ != nullptr; }
  // Throws the first error that was held, if any.
  void release_error();

 private:
  // More than there are steps under way.
  static constexpr int kSizesKept = 64;

  struct Images {
    std::shared_ptr<ImageFeed> feed;
    std::shared_ptr<Region> source{};  // once they are gathered
  };

  bool mixes() const;
  std::shared_ptr<Region> region_for(const Column& column) const;
  void upload(const Column& column, Region& region);
  void feed_given_batch();
  std::byte* size_of_step(int step) const { return given_sizes_.memory.get() + step % kSizesKept * sizeof(int); }

  Device& device_;
  DataSet set_;
  const GivenColumn* given_;  // null for a set that stays the same
  Region given_sizes_{kSizesKept * sizeof(int), MemoryKind::host};
  std::map<std::pair<ColumnPtr, double>, ColumnPtr> weights_;
  std::map<std::pair<ColumnPtr, int>, bool> has_target_;
  Cursor cursor_;
  std::shared_ptr<const Augmenter> augmenter_;
  std::map<ColumnPtr, Images> images_;  // by input, unless that is gathered as it is
  bool resident_;
  CarriedStates carried_;
  std::shared_ptr<Region> device_cursor_ = make_region(sizeof(Cursor));
  std::map<ColumnPtr, std::shared_ptr<Region>> sources_;
  SpanLog log_;
  std::unique_ptr<Prefetcher> prefetcher_;
  bool holds_errors_ = false;
  std::exception_ptr held_error_;
};

size_t stored_bytes(const DataSet& set);

}  // namespace lockstep

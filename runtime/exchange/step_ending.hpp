#pragma once

#include "runtime/exchange/exchange.hpp"

namespace lockstep {

// Appends an Exchange's nodes to one graph. They come last in the list, but each waits only for the kernels that
// write its bytes, so buckets leave during backward.
class StepEnding {
 public:
  StepEnding(Exchange& exchange, KernelGraph& graph, Buffer cursor);

  // Returns the collectives that it added.
  std::vector<Collective> append(const std::vector<TouchedRows>& tables);

 private:
  // A list of partial sums of squares that grows as nodes are added.
  struct Squares {
    std::shared_ptr<Region> region = make_region(0);
    int parts() const { return static_cast<int>(region->bytes / sizeof(float)); }
  };

  void leave_room_for_link();
  void reduce_awaited(const std::vector<TouchedRows>& tables);
  void close();
  void decide();
  void settle_statistics();
  void update_whole();
  void update_sharded();
  void average();

  void send(Collective::Kind kind, const std::shared_ptr<Region>& region, const Bucket& run, DType type = DType::f32);
  void reduce(const Bucket& bucket);
  Buffer gather(const TouchedRows& table, Buffer mine);
  void sum_squares(const Bucket& run, Squares& squares);
  void update(const Bucket& whole, size_t first_moment, bool writes_bf16);
  WeightRun add_copy(const WeightRegions& regions, const Bucket& run, std::vector<Buffer>& outputs);
  Bucket copied(const Bucket& run) const;
  Buffer copy_of(const WeightRegions& regions, const Bucket& run);

  Bucket own(const Bucket& bucket) const;
  Bucket totals() const { return exchange_.sums_.totals(); }
  Buffer view(const std::shared_ptr<Region>& region, const Bucket& run, DType type = DType::f32);

  Exchange& exchange_;
  const ExchangeOptions& options_;
  const ExchangeSchedule& schedule_;
  const Replica& replica_;
  const Parameters& parameters_;
  const std::shared_ptr<Region>& gradients_;
  KernelGraph& graph_;
  Buffer cursor_;
  std::span<const Bucket> awaited_, late_;
  Squares summed_;  // of gradients that this rank has the sums of, as all others do
  Squares local_;   // of those that it alone has
  std::vector<Collective> collectives_;
};

}  // namespace lockstep

#include "runtime/exchange/exchange.hpp"

#include <algorithm>

#include "runtime/exchange/costs.hpp"
#include "runtime/exchange/step_ending.hpp"

namespace lockstep {

ExchangeOptions exchange_options(const TrainSettings& settings, int ranks, const Link& link) {
  return {.ranks = ranks,
          .link = link,
          .type = ranks > 1 && settings.bf16_gradients ? DType::bf16 : DType::f32,
          .overlap = settings.overlap,
          .sharded = ranks > 1 && settings.shard_optimizer,
          .clips = settings.clip_norm > 0,
          .bucket_floats = static_cast<size_t>(std::ceil(settings.bucket_mb * (1 << 20) / sizeof(float)))};
}

Exchange::Exchange(Replica& replica, int total_steps)
    : replica_(replica),
      link_(replica.rank.communicator.get()),
      total_steps_(total_steps),
      options_(exchange_options(replica.job.settings, link_ != nullptr ? link_->ranks : 1,
                                replica.job.settings.link.value_or(replica.rank.usual_link()))) {}

std::optional<TouchedRows> Exchange::as_rows(const Parameter& table, Buffer gradient) {
  // Sharded weights travel whole in any case.
  if (link_ == nullptr || options_.sharded || !replica_.job.settings.touched_rows) return std::nullopt;
  const std::optional<TouchedRows> rows = TouchedRows::find(table, gradient);
  if (!rows) return std::nullopt;
  const Bucket run = StepSums::gradient_of(table);
  if (!is_planned_ && rows->are_smaller(options_.ranks, options_.type)) options_.tables.push_back(run);
  return std::ranges::count(options_.tables, run.begin, &Bucket::begin) > 0 ? rows : std::nullopt;
}

void Exchange::plan(const KernelGraph& graph) {
  const int moments = replica_.job.optimizer.moments();
  costs_ = estimate_costs(graph, replica_.parameters, *sums_.region(), moments);
  schedule_ = plan_exchange(costs_, options_);
  if (options_.type == DType::bf16) bf16_gradients_->bytes = sums_.gradients().size() * size_of(DType::bf16);
  size_t held = 0;
  for (const Bucket& run : held_by(0)) held += run.size();
  while (std::ssize(moments_) < moments) moments_.push_back(make_region(held * sizeof(float)));
}

void Exchange::append(KernelGraph& graph, Buffer cursor, const std::vector<TouchedRows>& tables) {
  if (!is_planned_) plan(graph);
  std::vector<Collective> collectives = StepEnding(*this, graph, cursor).append(tables);
  if (!std::exchange(is_planned_, true)) collectives_ = std::move(collectives);
}

void Exchange::allocate() {
  rates_.upload(replica_.device());
  if (link_ == nullptr) return;
  std::vector travelling{sums_.region(), bf16_gradients_};
  if (options_.sharded) travelling.push_back(replica_.parameters.raw().f32);
  for (const auto& entry : gathered_) travelling.push_back(entry.second);
  for (const auto& region : travelling) {
    if (region->bytes > 0) region->memory = link_->allocate(replica_.device(), region->bytes);
  }
}

std::vector<Bucket> Exchange::held_by(int rank) const {
  if (!options_.sharded) return {sums_.gradients()};
  std::vector runs{schedule_.remainder};
  for (const Bucket& bucket : schedule_.buckets) runs.push_back(bucket.part(rank, options_.ranks));
  return runs;
}

std::vector<float> Exchange::own_part(std::span<const float> whole) const {
  std::vector<float> part;
  for (const Bucket& run : held_by(link_ != nullptr ? link_->rank : 0))
    part.insert(part.end(), whole.data() + run.begin, whole.data() + run.end);
  return part;
}

std::vector<float> Exchange::join_parts(std::span<const float> parts) const {
  std::vector<float> whole(sums_.gradients().size());
  for (int rank = 0; rank < options_.ranks; ++rank) {
    for (const Bucket& run : held_by(rank)) {
      std::ranges::copy(parts.first(run.size()), whole.data() + run.begin);
      parts = parts.subspan(run.size());
    }
  }
  return whole;
}

}  // namespace lockstep

#include "runtime/exchange/step_ending.hpp"

#include <algorithm>

#include "kernels/core/portable.hpp"
#include "kernels/matmul/matmul.hpp"
#include "runtime/compiler/graph/maps.hpp"
#include "runtime/compiler/lowering/embedding.hpp"

namespace lockstep {
namespace {

using Kind = Collective::Kind;

static_assert(sizeof(StepTotals) == kPack * sizeof(float) &&
              offsetof(StepTotals, squares) == (kPack - 1) * sizeof(float));

Place place_of(const std::shared_ptr<Region>& region, const Bucket& run, DType type = DType::f32) {
  return {region, run.begin * size_of(type), run.size() * size_of(type)};
}

// A kernel counts its weights in 32 bits, so a longer run takes several. An empty one takes none.
std::vector<Bucket> pieces_of(const Bucket& run) {
  constexpr size_t kLongest = kLargestCount;
  static_assert(kLongest % kPack == 0);
  std::vector<Bucket> pieces;
  for (size_t begin = run.begin; begin < run.end; begin += kLongest)
    pieces.push_back({begin, std::min(begin + kLongest, run.end)});
  return pieces;
}

}  // namespace

StepEnding::StepEnding(Exchange& exchange, KernelGraph& graph, Buffer cursor)
    : exchange_(exchange),
      options_(exchange.options_),
      schedule_(exchange.schedule_),
      replica_(exchange.replica_),
      parameters_(replica_.parameters),
      gradients_(exchange.sums_.region()),
      graph_(graph),
      cursor_(cursor),
      awaited_(std::span(schedule_.buckets).first(schedule_.awaited)),
      late_(std::span(schedule_.buckets).subspan(schedule_.awaited)) {}

std::vector<Collective> StepEnding::append(const std::vector<TouchedRows>& tables) {
  leave_room_for_link();
  graph_.on(Lane::communication, [&] {
    reduce_awaited(tables);
    if (schedule_.has_closing()) close();
  });
  decide();
  options_.sharded ? update_sharded() : update_whole();
  if (parameters_.keeps_average()) average();
  settle_statistics();
  return collectives_;
}

// cuBLASLt gives each multiprocessor a fixed share of a product, so one that NCCL holds would delay the whole.
void StepEnding::leave_room_for_link() {
  const int spare = replica_.job.settings.spare_multiprocessors;
  const int all = graph_.target().gpu.multiprocessors;
  if (options_.ranks == 1 || schedule_.buckets.size() < 2 || spare == 0 || all < 2 * spare) return;
  const Place first_bucket = place_of(gradients_, schedule_.buckets.front());
  const auto fills_it = [&](Buffer output) { return graph_.storage(output).place.overlaps(first_bucket); };
  for (auto node = graph_.nodes().rbegin(); node != graph_.nodes().rend(); ++node) {
    if (std::ranges::any_of(node->outputs, fills_it)) return;
    const auto* product = dynamic_cast<const MatmulRoutine*>(node->routine.get());
    if (product == nullptr) continue;
    MatmulProblem problem = product->problem();
    problem.multiprocessors = all - spare;
    node->routine = std::make_shared<MatmulRoutine>(problem);
  }
}

void StepEnding::reduce_awaited(const std::vector<TouchedRows>& tables) {
  for (const Bucket& bucket : awaited_) {
    reduce(bucket);
    sum_squares(own(bucket), options_.sharded ? local_ : summed_);
  }
  for (const Bucket& bucket : late_) sum_squares(bucket, local_);
  for (const TouchedRows& rows : tables) {
    const Buffer tokens = gather(rows, rows.tokens);
    const Buffer gradients = gather(rows, rows.gradient);
    // In the order of the global batch, as on one rank.
    emit::sum_by_token(
        tokens, gradients,
        graph_.persistent(rows.table->stored, gradients_, StepSums::gradient_of(*rows.table).begin * sizeof(float)));
  }
  for (const Bucket& table : options_.tables) sum_squares(table, summed_);
}

// Shards' squares add up to those of the whole. Late buckets are not summed yet, but the squares of a sum over N
// ranks are at most N times those of its terms: if that is finite, so is the norm.
void StepEnding::close() {
  const Bucket squares{totals().end - 1, totals().end};
  if (local_.parts() > 0) {
    const FoldSquares fold{local_.parts(), options_.sharded ? 1 : static_cast<float>(options_.ranks)};
    graph_.add(portable(fold), {graph_.opaque(local_.region)}, {graph_.opaque(place_of(gradients_, squares))});
  }
  const Bucket& remainder = schedule_.remainder;
  send(Kind::all_reduce, gradients_,
       schedule_.totals_ride ? squares : Bucket{totals().begin - remainder.size(), totals().end});
  sum_squares(remainder, summed_);
}

void StepEnding::decide() {
  const Job& job = replica_.job;
  const DecideUpdate decision{
      job.optimizer,   job.schedule,           job.all_heads()[0].loss.normalize,    exchange_.total_steps_,
      summed_.parts(), job.settings.clip_norm, exchange_.rates_.has_groups() ? 1 : 0};
  graph_.add(portable(decision), {view(gradients_, totals()), graph_.opaque(summed_.region)},
             {graph_.opaque(exchange_.state_), cursor_, graph_.opaque(exchange_.records_)});
}

void StepEnding::settle_statistics() {
  const StatisticRegions& statistics = parameters_.statistics;
  const Bucket all{0, parameters_.floats(Bank::statistics)};
  if (all.size() == 0) return;
  const Buffer pending = view(statistics.pending, all);
  const Peers peers = statistics.differ_between_ranks ? replica_.peers() : Peers{};
  const Buffer offered = peers.ranks > 1 ? emit::copy(pending) : pending;
  if (peers.ranks > 1) peers.sum(offered);
  graph_.add(portable(SettleStatistics{static_cast<int>(all.size()), peers.ranks}),
             {graph_.opaque(exchange_.state_), offered}, {view(statistics.settled, all), pending});
}

void StepEnding::update_whole() {
  const auto update_run = [&](const Bucket& run) { update(run, run.begin, true); };
  // All that lies around the late buckets is there already.
  size_t end = exchange_.sums_.gradients().end;
  for (const Bucket& bucket : late_) update_run({bucket.end, std::exchange(end, bucket.begin)});
  update_run({0, end});
  if (late_.empty()) return;

  for (const Bucket& bucket : late_) {
    graph_.on(Lane::communication, [&] { reduce(bucket); });
    update_run(bucket);
  }
  graph_.on(Lane::communication, [&] {
    for (const Bucket& bucket : late_) sum_squares(bucket, summed_);
    graph_.add(portable(RecordNorm{replica_.job.all_heads()[0].loss.normalize, summed_.parts()}),
               {view(gradients_, totals()), graph_.opaque(summed_.region), cursor_},
               {graph_.opaque(exchange_.records_)});
  });
}

void StepEnding::update_sharded() {
  const WeightRegions& weights = parameters_.raw();
  size_t held = schedule_.remainder.size();
  update(schedule_.remainder, 0, true);
  for (const Bucket& bucket : schedule_.buckets) {
    update(own(bucket), std::exchange(held, held + own(bucket).size()), false);
    graph_.on(Lane::communication, [&] { send(Kind::all_gather, weights.f32, bucket); });
  }
  for (const Bucket& bucket : schedule_.buckets) {
    for (const Bucket& piece : pieces_of(copied(bucket)))
      emit::assign(copy_of(weights, piece), view(weights.f32, piece));
  }
}

// Each rank averages all weights, also where it has updated only its part.
void StepEnding::average() {
  for (const Bucket& run : pieces_of(exchange_.sums_.gradients())) {
    std::vector averaged{view(parameters_.used().f32, run)};
    const WeightRun weights = add_copy(parameters_.used(), run, averaged);
    graph_.add(portable(AverageWeights{weights, replica_.job.settings.ema}),
               {graph_.opaque(exchange_.state_), view(parameters_.raw().f32, run)}, averaged);
  }
}

void StepEnding::send(Kind kind, const std::shared_ptr<Region>& region, const Bucket& run, DType type) {
  collectives_.push_back({kind, run.size(), type});
  graph_.add(std::make_shared<CollectiveRoutine>(*exchange_.link_, collectives_.back()), {},
             {graph_.opaque(place_of(region, run, type))});
}

void StepEnding::reduce(const Bucket& bucket) {
  if (exchange_.link_ == nullptr) return;
  const Kind kind = options_.reduction(bucket).kind;
  if (options_.type == DType::f32) {
    const bool has_totals = schedule_.totals_ride && bucket.end == totals().begin;
    return send(kind, gradients_, {bucket.begin, has_totals ? totals().end : bucket.end});
  }
  const std::shared_ptr<Region>& narrow = exchange_.bf16_gradients_;
  for (const Bucket& piece : pieces_of(bucket)) emit::assign(view(narrow, piece, DType::bf16), view(gradients_, piece));
  send(kind, narrow, bucket, DType::bf16);
  for (const Bucket& piece : pieces_of(own(bucket)))
    emit::assign(view(gradients_, piece), view(narrow, piece, DType::bf16));
}

// [rows, cols] of each rank -> [ranks x rows, cols]
Buffer StepEnding::gather(const TouchedRows& table, Buffer mine) {
  const Spec all{mine.type(), {int64_t{options_.ranks} * mine.rows(), mine.cols()}};
  std::shared_ptr<Region>& region = exchange_.gathered_[{table.table->name, mine.type()}];
  if (!region) region = make_region(all.bytes());  // the first program has the widest batches
  emit::assign(graph_.persistent(mine.spec(), region, exchange_.link_->rank * mine.spec().bytes()), mine);
  send(Kind::all_gather, region, {0, all.stored_elements()}, all.type);
  return graph_.persistent(all, region);
}

void StepEnding::sum_squares(const Bucket& run, Squares& squares) {
  for (const Bucket& piece : pieces_of(run)) {
    const Buffer gradients = view(gradients_, piece);
    const SumSquares sum{gradients.layout()};
    const Place parts{squares.region, squares.region->bytes, sum.items() * sizeof(float)};
    squares.region->bytes += parts.bytes;
    graph_.add(portable(sum), {gradients}, {graph_.opaque(parts)});
  }
}

void StepEnding::update(const Bucket& whole, size_t first_moment, bool writes_bf16) {
  RateTable& rates = exchange_.rates_;
  for (const Bucket& run : pieces_of(whole)) {
    const size_t held = first_moment + run.begin - whole.begin;
    std::vector updated{view(parameters_.raw().f32, run)};
    for (const auto& moment : exchange_.moments_) updated.push_back(view(moment, {held, held + run.size()}));
    const WeightRun weights =
        writes_bf16 ? add_copy(parameters_.raw(), run, updated) : WeightRun{static_cast<int>(run.size()), 0};
    const size_t marked = rates.is_uniform() ? 0 : run.begin;  // equal runs share a kernel
    std::vector inputs{graph_.opaque(exchange_.state_), view(gradients_, run), graph_.opaque(rates.marks_from(marked))};
    if (rates.has_groups()) inputs.push_back(graph_.opaque(rates.rates()));
    const auto first = static_cast<int>(marked % UpdateWeights::kSpan);
    graph_.add(portable(UpdateWeights{replica_.job.optimizer, weights, first, rates.has_groups() ? 1 : 0}), inputs,
               updated);
  }
}

// Appends the bf16 copy of `run` to a kernel's `outputs`, if there is one.
WeightRun StepEnding::add_copy(const WeightRegions& regions, const Bucket& run, std::vector<Buffer>& outputs) {
  const Bucket part = copied(run);
  if (part.size() > 0) outputs.push_back(copy_of(regions, part));
  return {static_cast<int>(run.size()), static_cast<int>(part.size())};
}

// The end of `run` that has a bf16 copy. In float32 that is none.
Bucket StepEnding::copied(const Bucket& run) const {
  return {std::clamp(parameters_.copies_begin(), run.begin, run.end), run.end};
}

Buffer StepEnding::copy_of(const WeightRegions& regions, const Bucket& run) {
  const size_t begin = parameters_.copies_begin();
  return view(regions.bf16, {run.begin - begin, run.end - begin}, DType::bf16);
}

Bucket StepEnding::own(const Bucket& bucket) const {
  return options_.sharded ? bucket.part(exchange_.link_->rank, options_.ranks) : bucket;
}

Buffer StepEnding::view(const std::shared_ptr<Region>& region, const Bucket& run, DType type) {
  return graph_.persistent({type, {static_cast<int64_t>(run.size() / kPack), kPack}}, region,
                           run.begin * size_of(type));
}

}  // namespace lockstep

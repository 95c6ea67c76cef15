#include "runtime/replica/pass.hpp"

#include <algorithm>

#include "kernels/batch/batch.cuh"
#include "kernels/core/portable.hpp"
#include "layers/ops/elementwise.hpp"
#include "runtime/compiler/graph/maps.hpp"

namespace lockstep {
namespace {

// Totals<float> for each head.
Spec counts_of(const Job& job) {
  return {DType::f32, {static_cast<int64_t>(job.head_names().size() * sizeof(Totals<float>) / sizeof(float))}};
}

}  // namespace

// A sequence without lengths keeps all its steps, so one that is joined with it must too.
bool may_cut_padding(const Job& job, const DataSet& set) {
  return job.model.takes_any_width && std::ranges::none_of(set.inputs, [&](const NamedInput& input) {
           return !input.length && input_batch(job.model, set, input.name, 1, DType::f32).shape.size() == 3;
         });
}

Pass::Pass(Replica& replica, Loader& loader, Purpose purpose, int width)
    : batch_(replica, loader, purpose == Purpose::training),
      job_(replica.job),
      purpose_(purpose),
      width_(width),
      trace_{batch_.lower.graph()} {
  const DataSet& set = loader.set();
  check_structure(set);
  Flows inputs;
  for (const std::string& name : set.input_names()) inputs[name] = gather_input(name);
  const Flows outputs = job_.model.run(Scope(trace_), inputs, job_.head_names());
  for (const Head& head : job_.all_heads()) heads_.emplace_back(batch_, head, outputs.at(head.name), inputs);
  for (const HeadPass& head : heads_) batch_.lower(head.output().values);
}

Flow Pass::gather_input(const std::string& name) {
  Loader& loader = batch_.loader;
  const DataSet set = loader.set().of_input(name);
  Spec batch = input_batch(job_.model, loader.set(), name, loader.sharding().slots, kernels().compute_type());
  const bool is_sequence = batch.shape.size() == 3;
  const Value lengths = is_sequence ? gather_lengths(set.length, static_cast<int>(batch.shape[1])) : Value{};
  if (set.length && width_ > 0) batch.shape[1] = std::min<int64_t>(batch.shape[1], width_);
  if (purpose_ == Purpose::counting) return {full(batch_.lower.graph(), batch, 0), lengths};
  const int vocabulary = job_.model.vocabulary_of(name);
  ValueRule rule =
      vocabulary > 0 ? ValueRule::index_below(vocabulary, "a token of the embedding's vocabulary") : ValueRule{};
  rule.per_step = is_sequence;
  batch_.rules.add(set.input, rule, set.length);
  const GatherOptions options{batch_.lower(lengths), batch.shape.size() == 4, true};
  return {batch_.lower.input(loader.gather(batch_.slots, set.input, batch, options)), lengths};
}

// Inputs that have the same lengths get the same value.
Value Pass::gather_lengths(const ColumnPtr& column, int steps) {
  Lowering& lower = batch_.lower;
  const Buffer filled = batch_.slots.filled;
  if (column) batch_.rules.add(column, ValueRule::index_below(steps + 1, "the number of steps in the input"));
  Value& lengths = column ? lengths_[column] : full_lengths_[steps];
  if (lengths) return lengths;
  return lengths = lower.input(column ? batch_.loader.gather(batch_.slots, column, filled.spec())
                                      : lower(cast(lower.input(filled) * static_cast<float>(steps), DType::i32)));
}

std::shared_ptr<Region> Pass::region_for_counts(const Job& job) { return make_region(counts_of(job).bytes()); }

void Pass::count(const std::shared_ptr<Region>& counts) {
  for (size_t i = 0; i < heads_.size(); ++i)
    heads_[i].count(kernels().opaque(Place{counts, i * sizeof(Totals<float>), sizeof(Totals<float>)}));
}

Pass::StepScore Pass::score_step(Buffer requests, const std::shared_ptr<Region>& counts) {
  KernelGraph& graph = kernels();
  const auto new_totals = [&] { return graph.temporary({DType::f32, {sizeof(StepTotals) / sizeof(float)}}); };
  StepScore score{{}, new_totals()};
  if (heads_.size() == 1) {
    score.terms = {heads_[0].score({.totals = score.totals, .requests = requests})};
    return score;
  }
  const Buffer all = graph.on(side_lane(1), [&] { return emit::copy(graph.persistent(counts_of(job_), counts)); });
  if (const Peers peers = batch_.replica.peers(); peers.ranks > 1) peers.sum(all);
  for (int index = 0; HeadPass & head : heads_) {
    const Buffer totals = index == 0 ? score.totals : new_totals();
    score.terms.push_back(head.score({.totals = totals, .requests = requests, .counts = all, .index = index}));
    if (index++ > 0) score.totals = graph.on(side_lane(2), [&] { return emit::add(score.totals, totals); });
  }
  return score;
}

void Pass::advance_cursor() { kernels().add(portable(Advance{}), {}, {cursor()}); }

}  // namespace lockstep

#include "runtime/inference/predictor.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/core/error.hpp"
#include "runtime/data/image_files/image_files.hpp"
#include "runtime/preparation/preparation.hpp"
#include "runtime/replica/share_of_data.hpp"

namespace lockstep {

Predictor::Predictor(const Rank& rank, const Job& job, const DataSet& set, bool probabilities, bool losses)
    : own_replica_(std::make_unique<Replica>(rank, job)), replica_(*own_replica_) {
  plan(set, probabilities, losses);
  replica_.start_inference({program_.get()});
}

Predictor::Predictor(Replica& replica, const DataSet& set, bool probabilities) : replica_(replica) {
  plan(set, probabilities, false);
  replica_.start({program_.get()});
}

void Predictor::plan(const DataSet& set, bool probabilities, bool losses) {
  const Rank& rank = replica_.rank;
  const Job& job = replica_.job;
  Device& device = replica_.device();

  rank.world.together([&] {
    const std::vector<Head> heads = job.all_heads();
    if (probabilities && std::ranges::all_of(heads, [](const Head& head) { return !head.loss.probabilities; }))
      refuse("a model trained with {} gives no probabilities", heads[0].loss.name);
    const DataSet inputs = standardized(job.schema, losses ? set : set.without_targets());
    // When files are streamed, each rank decodes only its own share.
    const bool has_files = std::ranges::any_of(set.columns(), [](const auto& one) { return holds_image_files(*one); });
    loader_ = std::make_unique<Loader>(device, inputs, sharding_for(rank, job, set, false),
                                       !has_files && has_room_for(rank, job, {set}));
    blank_ = set.blank;
    Pass pass(replica_, *loader_, Pass::Purpose::inference);
    const auto add_output = [&](Buffer values, ColumnPtr lengths) {
      Output& output = outputs_.emplace_back(Output{values.shape(), {device, kAhead}, {}, std::move(lengths)});
      output.shape[0] = set.examples();
      output.ring.tap(values);
    };
    for (HeadPass& head : pass.heads())
      add_output(head.predictions(probabilities && head.head().loss.probabilities), head.set().length);
    for (HeadPass& head : pass.heads()) {
      if (!head.set().target) continue;
      add_output(head.example_losses(), nullptr);
      heads_with_losses_.push_back(head.head().name);
    }
    pass.advance_cursor();
    program_ = std::make_unique<Program>(pass.kernels(), device, make_region(0));

    rules_ = pass.rules();
    rules_.check(rank.world);
    loader_->load();
    for (auto& event : copied_) event = device.make_event(false);
  });
}

void Predictor::launch(int64_t turn) {
  loader_->feed([&] { program_->launch(); });
  for (Output& output : outputs_) output.ring.copy_out(turn % kAhead);
  replica_.device().stream(Lane::compute).record(*copied_[turn % kAhead]);
}

// An error, such as a broken image or a full disk, reaches all ranks, so that they unwind and drop what they wrote.
void Predictor::run_heads(const std::function<void(const std::vector<Rows>&)>& take, int passes,
                          const std::function<bool()>& wants_stop) try {
  const Sharding sharding = loader_->sharding();
  const World& world = replica_.rank.world;
  const Watchdog::Phase evaluating(world.watchdog(), kEvaluating);
  const int steps = passes * sharding.steps_per_epoch();
  const int64_t turns = int64_t{steps} * sharding.micro_batches;
  loader_->seek(0);
  for (int64_t step = 0, launched = 0, turn = 0; step < steps; ++step) {
    for (Output& output : outputs_) output.share.clear();
    world.together([&] {
      if (wants_stop && wants_stop()) fail("stopped on request, before the last prediction");
      for (int left = sharding.micro_batches; left > 0; --left, ++turn) {
        while (launched < std::min(turn + kAhead, turns)) launch(launched++);
        replica_.rank.wait(*copied_[turn % kAhead]);
        for (Output& output : outputs_) output.ring.take(turn % kAhead, output.share);
      }
    });
    std::vector<Rows> rows;
    for (auto& [shape, ring, share, lengths] : outputs_) {
      const size_t each = element_count(std::span(shape).subspan(1));
      if (world.size() > 1) share = world.gather(std::span(share).first(sharding.share * each));
      if (!world.is_root()) continue;
      const int count = loader_->batch_size(static_cast<int>(step));
      rows.emplace_back(std::span(share).first(count * each));
      const int64_t first = step % sharding.steps_per_epoch() * sharding.batch;
      for (size_t i = 0; const float is_blank : values_or(blank_, first, blank_ ? count : 0, 0)) {
        if (is_blank != 0) std::fill_n(&share[i * each], each, NAN);
        ++i;
      }
    }
    world.together([&] {
      if (world.is_root()) take(rows);
    });
  }
} catch (const SharedError&) {
  replica_.device().finish();  // the batches ahead still use the memory
  throw;
}

void Predictor::run(const std::function<void(Rows)>& take, int passes, const std::function<bool()>& wants_stop) {
  if (outputs_.size() > 1) throw SharedError("the model has several heads, so its outputs come from run_heads()", true);
  run_heads([&](const std::vector<Rows>& rows) { take(rows[0]); }, passes, wants_stop);
}

size_t Predictor::device_bytes() const { return lockstep::device_bytes({program_.get()}); }

}  // namespace lockstep

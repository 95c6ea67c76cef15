#include "runtime/inference/predictor.hpp"

#include <algorithm>
#include <optional>

#include "kernels/core/error.hpp"
#include "runtime/data/image_files/image_files.hpp"
#include "runtime/data/images/image_folder.hpp"
#include "runtime/formats/bytes/watched_file.hpp"
#include "runtime/preparation/preparation.hpp"
#include "runtime/replica/share_of_data.hpp"

namespace lockstep {
namespace {

// Adds the targets' mean in float64 to the outputs [count, ...] of the examples from `first`. Padded steps stay 0.
std::vector<double> with_mean(std::span<const float> rows, int64_t first, const Shape& shape, const Schema& schema,
                              const DataSet& set) {
  const std::vector<double>& mean = schema.target_scaling.mean;
  const int64_t size = element_count(std::span(shape).subspan(1));
  const int64_t pixels = shape.size() == 4 && schema.layout != ImageLayout::channels_last ? shape[2] * shape[3] : 1;
  const bool is_ragged = shape.size() == 3 && set.length;
  const std::vector<float> lengths =
      is_ragged ? set.length->values(first, std::ssize(rows) / size) : std::vector<float>{};
  std::vector<double> sums(rows.begin(), rows.end());
  for (int64_t i = 0; i < std::ssize(sums); ++i) {
    if (!is_ragged || i % size < static_cast<int64_t>(lengths[i / size]) * shape[2])
      sums[i] += mean[i / pixels % mean.size()];
  }
  return sums;
}

}  // namespace

Predictor::Predictor(const Rank& rank, const Job& job, const DataSet& set, bool probabilities)
    : own_replica_(std::make_unique<Replica>(rank, job)), replica_(*own_replica_) {
  plan(set, probabilities);
  replica_.start_inference({program_.get()});
}

Predictor::Predictor(Replica& replica, const DataSet& set, bool probabilities) : replica_(replica) {
  plan(set, probabilities);
  replica_.start({program_.get()});
}

void Predictor::plan(const DataSet& set, bool probabilities) {
  const Rank& rank = replica_.rank;
  const Job& job = replica_.job;
  Device& device = replica_.device();

  rank.world.together([&] {
    const std::vector<Head> heads = job.all_heads();
    if (probabilities && std::ranges::all_of(heads, [](const Head& head) { return !head.loss.probabilities; }))
      refuse("a model trained with {} gives no probabilities", heads[0].loss.name);
    const DataSet inputs = standardized(job.schema, set.without_targets());
    // When files are streamed, each rank decodes only its own share.
    const bool has_files = std::ranges::any_of(set.columns(), [](const auto& one) { return holds_image_files(*one); });
    loader_ = std::make_unique<Loader>(device, inputs, sharding_for(rank, job, set, false),
                                       !has_files && has_room_for(rank, job, {set}));
    Pass pass(replica_, *loader_, Pass::Purpose::inference);
    for (HeadPass& head : pass.heads()) {
      const Buffer values = head.predictions(probabilities && head.head().loss.probabilities);
      Output& output = outputs_.emplace_back(Output{values.shape(), {device, kAhead}});
      output.shape[0] = set.examples();
      output.ring.tap(values);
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
    for (auto& [shape, ring, share] : outputs_) {
      const size_t each = element_count(std::span(shape).subspan(1));
      if (world.size() > 1) share = world.gather(std::span(share).first(sharding.share * each));
      if (world.is_root()) rows.push_back(std::span(share).first(loader_->batch_size(static_cast<int>(step)) * each));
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

void predict(const Rank& rank, const Job& job, const DataSet& set, const std::filesystem::path& output,
             bool probabilities, KeptColumns kept, const std::function<bool()>& wants_stop) {
  const bool is_float64 = job.schema.target_scaling.outgrows_float32();
  Job on_device = job;
  if (is_float64) std::ranges::fill(on_device.schema.target_scaling.mean, 0);
  Predictor predictor(rank, on_device, set, probabilities);
  if (output.extension() == ".csv" && set.input && holds_image_files(*set.input)) kept = file_names_of(set.input);
  std::optional<RowWriter> writer;
  rank.world.together([&] {
    if (rank.world.is_root())
      writer.emplace(output, predictor.shape(), std::move(kept), is_float64 ? sizeof(double) : sizeof(float));
  });
  int64_t done = 0;
  const auto write = [&](std::span<const float> rows) {
    if (!is_float64) return writer->append(rows);
    writer->append(with_mean(rows, done, predictor.shape(), job.schema, set));
    done += std::ssize(rows) / element_count(std::span(predictor.shape()).subspan(1));
  };
  predictor.run(write, 1, wants_stop);
  rank.world.together(check_watched_files);
  rank.world.together([&] {
    if (writer) writer->commit();
  });
}

}  // namespace lockstep

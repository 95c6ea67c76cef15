#include "runtime/inference/predictor.hpp"

#include <algorithm>
#include <optional>

#include "kernels/core/error.hpp"
#include "runtime/data/image_files/image_files.hpp"
#include "runtime/data/images/image_folder.hpp"
#include "runtime/data/schema/gaps.hpp"
#include "runtime/formats/bytes/watched_file.hpp"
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
    if (probabilities && !job.loss.probabilities)
      refuse("a model trained with {} gives no probabilities", job.loss.name);
    // When files are streamed, each rank decodes only its own share.
    const bool resident = !holds_image_files(*set.input) && has_room_for(replica_.rank, replica_.job, {set});
    loader_ = std::make_unique<Loader>(device, job.schema.scaling.apply(with_gaps_filled(set, job.schema)),
                                       sharding_for(replica_.rank, replica_.job, set, false), resident);
    Pass pass(replica_, *loader_, false);
    const Buffer values = pass.predictions(probabilities);
    shape_ = values.shape();
    shape_[0] = set.examples();
    ring_.tap(values);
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
  ring_.copy_out(turn % kAhead);
  replica_.device().stream(Lane::compute).record(*copied_[turn % kAhead]);
}

// An error, such as a broken image or a full disk, reaches all ranks, so that they unwind and drop what they wrote.
void Predictor::run(const std::function<void(std::span<const float>)>& take, int passes,
                    const std::function<bool()>& wants_stop) try {
  const Sharding sharding = loader_->sharding();
  const size_t example_size = element_count(ring_.widest().shape) / sharding.slots;
  const World& world = replica_.rank.world;
  const Watchdog::Phase evaluating(world.watchdog(), kEvaluating);
  const int steps = passes * sharding.steps_per_epoch();
  const int64_t turns = int64_t{steps} * sharding.micro_batches;
  loader_->seek(0);
  std::vector<float> share;
  for (int64_t step = 0, launched = 0, turn = 0; step < steps; ++step) {
    share.clear();
    world.together([&] {
      if (wants_stop && wants_stop()) fail("stopped on request, before the last prediction");
      for (int left = sharding.micro_batches; left > 0; --left, ++turn) {
        while (launched < std::min(turn + kAhead, turns)) launch(launched++);
        replica_.rank.wait(*copied_[turn % kAhead]);
        ring_.take(turn % kAhead, share);
      }
    });
    if (world.size() > 1) share = world.gather(std::span(share).first(sharding.share * example_size));
    world.together([&] {
      if (world.is_root()) take(std::span(share).first(loader_->batch_size(static_cast<int>(step)) * example_size));
    });
  }
} catch (const SharedError&) {
  replica_.device().finish();  // the batches ahead still use the memory
  throw;
}

size_t Predictor::device_bytes() const { return lockstep::device_bytes({program_.get()}); }

void predict(const Rank& rank, const Job& job, const DataSet& set, const std::filesystem::path& output,
             bool probabilities, KeptColumns kept, const std::function<bool()>& wants_stop) {
  const bool is_float64 = job.schema.target_scaling.outgrows_float32();
  Job on_device = job;
  if (is_float64) std::ranges::fill(on_device.schema.target_scaling.mean, 0);
  Predictor predictor(rank, on_device, set, probabilities);
  if (output.extension() == ".csv" && holds_image_files(*set.input)) kept = file_names_of(set.input);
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

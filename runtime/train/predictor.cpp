#include "runtime/train/predictor.hpp"

#include <optional>

#include "kernels/core/error.hpp"
#include "layers/ops/elementwise.hpp"
#include "runtime/data/image_files.hpp"
#include "runtime/data/image_folder.hpp"
#include "runtime/train/plan.hpp"

namespace lockstep {

Predictor::Predictor(const Rank& rank, const Job& job, const DataSet& set, bool probabilities) : replica_(rank, job) {
  Device& device = replica_.device();
  std::vector<float> weights;
  rank.world.together([&] {
    if (probabilities && !job.loss.probabilities)
      refuse("a model trained with {} gives no probabilities", job.loss.name);
    // When files are streamed, each rank decodes only its own share.
    const bool resident = !holds_image_files(*set.input) && should_be_resident(device, job.settings, stored_bytes(set));
    loader_ =
        std::make_unique<Loader>(device, job.schema.scaling.apply(set), replica_.sharding_for(set, false), resident);
    Pass pass(replica_, *loader_, false);
    Value values = cast(pass.output().values, DType::f32);
    if (probabilities) values = job.loss.probabilities(values);
    if (const Value lengths = pass.output().lengths) values = weigh(step_mask(lengths, values.shape()), values);
    batch_ = values.spec();
    shape_ = batch_.shape;
    shape_[0] = set.examples();
    output_ = make_region(batch_.bytes(), MemoryKind::host);
    assign(pass.graph().persistent(batch_, output_), values);
    pass.advance_cursor();
    program_ = std::make_unique<Program>(pass.graph(), device, replica_.arena);

    pass.rules().check(rank.world);
    weights = replica_.initial_weights();
    loader_->load();
    program_->load();
  });
  replica_.adopt_weights(std::move(weights));
  program_->capture();
}

// This rank's part of the next global batch, without the rows' padding.
std::vector<float> Predictor::compute_share() {
  std::vector<float> share;
  for (int i = 0; i < loader_->sharding().micro_batches; ++i) {
    loader_->feed([&] { program_->launch(); });
    replica_.device().finish();
    replica_.rank.world.watchdog().note_progress();
    const auto* row = reinterpret_cast<const float*>(output_->memory.get());
    for (int left = batch_.rows(); left > 0; --left, row += batch_.pitch())
      share.insert(share.end(), row, row + batch_.cols());
  }
  return share;
}

void Predictor::run(const std::function<void(std::span<const float>)>& take) {
  const Sharding sharding = loader_->sharding();
  const size_t example_size = element_count(batch_.shape) / sharding.slots;
  const Watchdog::Phase evaluating(replica_.rank.world.watchdog(), kEvaluating);
  loader_->seek(0);
  for (int step = 0; step < sharding.steps_per_epoch(); ++step) {
    const std::vector<float> share = compute_share();
    const std::vector<float> batch = replica_.rank.world.gather(std::span(share).first(sharding.share * example_size));
    if (replica_.rank.world.is_root()) take(std::span(batch).first(sharding.batch_size(step) * example_size));
  }
}

void predict(const Rank& rank, const Job& job, const DataSet& set, const std::filesystem::path& output,
             bool probabilities, KeptColumns kept) {
  Predictor predictor(rank, job, set, probabilities);
  if (output.extension() == ".csv" && holds_image_files(*set.input)) kept = file_names_of(set.input);
  std::optional<RowWriter> writer;
  rank.world.together([&] {
    if (rank.world.is_root()) writer.emplace(output, predictor.shape(), std::move(kept));
  });
  predictor.run([&](std::span<const float> rows) { writer->append(rows); });
  rank.world.together([&] {
    if (writer) writer->commit();
  });
}

}  // namespace lockstep

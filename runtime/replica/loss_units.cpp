#include "runtime/replica/loss_units.hpp"

#include "runtime/compiler/store/parameters.hpp"
#include "runtime/data/schema/weights.hpp"

namespace lockstep {
namespace {

// The means, the deviations and the variances, each padded to whole blocks of parameters.
std::vector<float> figures_of(const Standardization& scaling) {
  const size_t pitch = round_up(scaling.mean.size(), Parameters::kAlignment);
  std::vector<float> figures(3 * pitch);
  for (size_t i = 0; i < scaling.mean.size(); ++i) {
    figures[i] = static_cast<float>(scaling.mean[i]);
    figures[pitch + i] = static_cast<float>(scaling.deviation[i]);
    figures[2 * pitch + i] = static_cast<float>(scaling.deviation[i] * scaling.deviation[i]);
  }
  return figures;
}

}  // namespace

LossUnits::LossUnits(const Job& job)
    : job_(job),
      figures_(figures_of(job.schema.target_scaling)),
      of_targets_(make_region(figures_.size() * sizeof(float))) {}

double LossUnits::of_weights() {
  if (job_.loss.normalize != Normalize::mean_weight) return 1;
  if (of_weights_ == 0)
    of_weights_ = job_.schema.mean_weight > 0 ? job_.schema.mean_weight : mean_absolute_weight(job_.train);
  return of_weights_;
}

TargetUnit LossUnits::of_targets(KernelGraph& graph) const {
  const auto row = [&](size_t index) {
    return graph.persistent({DType::f32, {std::ssize(job_.schema.target_scaling.mean)}}, of_targets_,
                            index * of_targets_->bytes / 3);
  };
  return {row(0), row(1), row(2)};
}

void LossUnits::upload(Device& device) const {
  if (!figures_.empty()) device.copy_now(of_targets_->data(device), figures_.data(), of_targets_->bytes);
}

}  // namespace lockstep

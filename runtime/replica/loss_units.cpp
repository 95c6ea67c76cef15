#include "runtime/replica/loss_units.hpp"

#include <algorithm>

#include "runtime/compiler/store/parameters.hpp"
#include "runtime/data/schema/weights.hpp"

namespace lockstep {
namespace {

// The means, the deviations and the variances, each padded to whole blocks of parameters. A loss that is linear from a
// `delta` below the deviation has their product for a variance, which keeps its slope at 1 in any unit.
std::vector<float> figures_of(const Standardization& scaling, double delta) {
  const size_t pitch = round_up(scaling.mean.size(), Parameters::kAlignment);
  std::vector<float> figures(3 * pitch);
  for (size_t i = 0; i < scaling.mean.size(); ++i) {
    figures[i] = static_cast<float>(scaling.mean[i]);
    figures[pitch + i] = static_cast<float>(scaling.deviation[i]);
    const double slope = delta > 0 ? std::min(delta, scaling.deviation[i]) : scaling.deviation[i];
    figures[2 * pitch + i] = static_cast<float>(scaling.deviation[i] * slope);
  }
  return figures;
}

}  // namespace

LossUnits::LossUnits(const Job& job) : job_(job) {
  for (const Head& head : job.all_heads()) {
    const std::vector<float> figures = figures_of(job.schema.of_head(head.name).target_scaling, head.loss.delta);
    by_head_[head.name] = {figures, make_region(figures.size() * sizeof(float))};
  }
}

double LossUnits::of_weights(const Head& head, const std::string& input) {
  if (head.loss.normalize != Normalize::mean_weight) return 1;
  double& unit = by_head_.at(head.name).of_weights;
  if (unit == 0) unit = job_.schema.of_head(head.name).mean_weight;
  if (unit == 0) unit = mean_absolute_weight(job_.train.part(input, head.name));
  return unit;
}

TargetUnit LossUnits::of_targets(const std::string& head, KernelGraph& graph) const {
  const std::shared_ptr<Region>& region = by_head_.at(head).of_targets;
  const auto row = [&](size_t index) {
    return graph.persistent({DType::f32, {std::ssize(job_.schema.of_head(head).target_scaling.mean)}}, region,
                            index * region->bytes / 3);
  };
  return {row(0), row(1), row(2)};
}

void LossUnits::upload(Device& device) const {
  for (const auto& [head, units] : by_head_) {
    if (!units.figures.empty())
      device.copy_now(units.of_targets->data(device), units.figures.data(), units.of_targets->bytes);
  }
}

}  // namespace lockstep

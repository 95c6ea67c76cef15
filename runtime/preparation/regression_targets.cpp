#include "runtime/preparation/regression_targets.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "kernels/core/error.hpp"
#include "layers/catalog/activations.hpp"
#include "runtime/preparation/pixel_targets.hpp"
#include "runtime/replica/example_trace.hpp"

namespace lockstep {
namespace {

struct Ending {
  int features;
  bool is_at_each_step;
  DataSet train;       // with the input whose steps it has
  std::string kind{};  // of the last layer that shapes the outputs' range
};

Ending ending_of(const HeadData& head) {
  static const std::set<std::string> kKeepRange{"identity",     "dropout",        "flatten",        "sequence_mean",
                                                "sequence_max", "sequence_first", "attention_pool", "upsample",
                                                "max_pool",     "avg_pool",       "global_avg_pool"};
  const Job& job = head.job;
  const ExampleTrace example(job, job.train);
  const Flow& output = example.outputs.at(head.name);
  Ending ending{output.values.cols(), static_cast<bool>(output.lengths), example.part_for(head.name, job.train)};
  std::set<std::string> behind;
  for (const Operation* op : operations_behind(example.graph, {output.values.id()})) behind.insert(op->layer);
  for (const LayerSummary& layer : example.trace.summary) {
    const bool is_branch =
        layer.name.find(".body.") != std::string::npos || layer.name.find(".shortcut.") != std::string::npos;
    if (behind.contains(fmt::format("{} ({})", layer.name, layer.kind)) && !is_branch &&
        !kKeepRange.contains(layer.kind))
      ending.kind = layer.kind;
  }
  return ending;
}

// Targets that are merely noisy may pass the bound of 1, but not prices or bytes.
void check_within_reach(const Ending& ending) {
  const DataSet& set = ending.train;
  constexpr double kFarBeyond = 8;
  const Standardization all = Standardization::of_targets(set, 1, ending.is_at_each_step);
  if (const double size = std::hypot(all.mean[0], all.deviation[0]); size > kFarBeyond) {
    refuse(
        "the targets in {} are about {:.3g} in size, but the model ends in {}, which stays within -1 to 1; end it in "
        "dense or conv2d and set data.standardize, or scale the targets",
        set.target->name(), size, ending.kind);
  }
}

}  // namespace

void fit_targets(const HeadData& head, bool standardize) {
  static const std::set<std::string> kBounded{"sigmoid", "tanh", "softmax", "lstm"};
  static const std::set<std::string> kOwnRange{"log_softmax", "rnn", "gru"};
  Schema& schema = head.schema;
  if (!head.loss.is_squared_error || !head.job.model.forward || !head.train.target || schema.target_scaling) return;
  const Ending ending = ending_of(head);
  if (ending.kind == "sigmoid" && has_levels_as_targets(head)) schema.has_pixel_targets = true;
  if (kBounded.contains(ending.kind) && schema.has_pixel_targets) return;
  if (kBounded.contains(ending.kind)) return check_within_reach(ending);
  if (!standardize || kOwnRange.contains(ending.kind) || head.train.target->example_elements() % ending.features != 0)
    return;
  const int features = static_cast<size_t>(ending.features) > kMostColumns ? 1 : ending.features;
  Standardization& scaling = schema.target_scaling =
      Standardization::of_targets(ending.train, features, ending.is_at_each_step);
  // A shift would put half of the targets below 0, where the other activations cannot follow.
  const bool is_rectified = std::ranges::count(nn::activation_names(), ending.kind) > 0;
  for (int i = 0; is_rectified && i < features; ++i)
    scaling.deviation[i] = std::hypot(std::exchange(scaling.mean[i], 0), scaling.deviation[i]);
}

}  // namespace lockstep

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

struct Head {
  int features;
  bool is_at_each_step;
  std::string kind;  // of the last layer that shapes the outputs' range
};

Head head_of(const Job& job) {
  static const std::set<std::string> kKeepRange{"identity", "dropout",  "flatten",        "sequence_mean",
                                                "max_pool", "avg_pool", "global_avg_pool"};
  const ExampleTrace example(job.model, job.train);
  Head head{example.output.values.cols(), static_cast<bool>(example.output.lengths), ""};
  for (const LayerSummary& layer : example.trace.summary) {
    const bool is_branch =
        layer.name.find(".body.") != std::string::npos || layer.name.find(".shortcut.") != std::string::npos;
    if (!is_branch && !kKeepRange.contains(layer.kind)) head.kind = layer.kind;
  }
  return head;
}

// Targets that are merely noisy may pass the bound of 1, but not prices or bytes.
void check_within_reach(const DataSet& set, const Head& head) {
  constexpr double kFarBeyond = 8;
  const Standardization all = Standardization::of_targets(set, 1, head.is_at_each_step);
  if (const double size = std::hypot(all.mean[0], all.deviation[0]); size > kFarBeyond) {
    refuse(
        "the targets in {} are about {:.3g} in size, but the model ends in {}, which stays within -1 to 1; end it in "
        "dense or conv2d and set data.standardize, or scale the targets",
        set.target->name(), size, head.kind);
  }
}

}  // namespace

void fit_targets(Job& job, bool standardize) {
  static const std::set<std::string> kBounded{"sigmoid", "tanh", "softmax", "lstm"};
  static const std::set<std::string> kOwnRange{"log_softmax", "rnn", "gru"};
  Schema& schema = job.schema;
  if (!job.loss.is_squared_error || !job.model.forward || !job.train.target || schema.target_scaling) return;
  const Head head = head_of(job);
  if (head.kind == "sigmoid" && has_levels_as_targets(job)) schema.has_pixel_targets = true;
  if (kBounded.contains(head.kind) && schema.has_pixel_targets) return;
  if (kBounded.contains(head.kind)) return check_within_reach(job.train, head);
  if (!standardize || kOwnRange.contains(head.kind) || job.train.target->example_elements() % head.features != 0)
    return;
  const int features = static_cast<size_t>(head.features) > kMostColumns ? 1 : head.features;
  Standardization& scaling = schema.target_scaling =
      Standardization::of_targets(job.train, features, head.is_at_each_step);
  // A shift would put half of the targets below 0, where the other activations cannot follow.
  const bool is_rectified = std::ranges::count(nn::activation_names(), head.kind) > 0;
  for (int i = 0; is_rectified && i < features; ++i)
    scaling.deviation[i] = std::hypot(std::exchange(scaling.mean[i], 0), scaling.deviation[i]);
}

}  // namespace lockstep

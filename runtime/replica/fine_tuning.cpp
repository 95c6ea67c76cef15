#include "runtime/replica/fine_tuning.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/formats/words/names.hpp"
#include "runtime/replica/example_trace.hpp"

namespace lockstep {
namespace {

void check_each_matches(const Patterns& patterns, const std::string& key, const Names& names) {
  const auto is_met = [&](const Patterns& one) {
    return std::ranges::any_of(names, [&](const std::string& name) { return matches(one, name); });
  };
  for (const std::string& pattern : patterns) {
    if (is_met({pattern})) continue;
    if (is_met({pattern + ".*"}))
      refuse("{}: {} matches no tensor; for all tensors of that layer, write '{}.*'", key, shown(pattern), pattern);
    refuse("{}: {} matches no tensor; the model has {}", key, shown(pattern), listed(names));
  }
}

void check_groups(const std::vector<OptimizerGroup>& groups, const Names& names) {
  if (std::ssize(groups) > GroupRates::kMostGroups)
    refuse("the optimizer has {} groups, past the limit of {}; merge some", groups.size(), GroupRates::kMostGroups);
  Names left = names;
  for (size_t index = 0; const OptimizerGroup& group : groups) {
    const std::string key = fmt::format("the optimizer's groups.{}", index++);
    if (group.match.empty()) refuse("{} has no pattern in `match`", key);
    if (!(group.lr.value_or(0) >= 0 && group.weight_decay.value_or(0) >= 0))
      refuse("{}: lr and weight_decay must be 0 or more", key);
    check_each_matches(group.match, key + ".match", names);
    if (std::erase_if(left, [&](const std::string& name) { return matches(group.match, name); }) == 0)
      refuse("{} has no effect, since earlier groups match all of its tensors; put it before them", key);
  }
}

// The latest first.
std::vector<const Operation*> tensors_behind(const Graph& graph, const std::set<int>& ends) {
  std::vector<const Operation*> tensors = operations_behind(graph, ends);
  std::erase_if(tensors, [](const Operation* op) { return !op->is("parameter") && !op->is("statistic"); });
  return tensors;
}

std::vector<const Operation*> tensors_before(Value output) { return tensors_behind(output.graph(), {output.id()}); }

// Those that meet what is made from `input`, in the order in which they were declared.
std::vector<const Operation*> tensors_after(Value input) {
  std::set<int> reached{input.id()}, from_inputs, met;
  for (const Operation& op : input.graph().operations()) {
    const auto reads = [&](const std::set<int>& values) {
      return std::ranges::any_of(op.operands, [&](Value operand) { return values.contains(operand.id()); });
    };
    const bool is_reached = reads(reached), is_from_inputs = op.is("input") || reads(from_inputs);
    for (const Value operand : op.operands) {
      if (is_reached && !from_inputs.contains(operand.id())) met.insert(operand.id());
    }
    for (const Value result : op.results) {
      if (is_reached) reached.insert(result.id());
      if (is_from_inputs) from_inputs.insert(result.id());
    }
  }
  std::vector<const Operation*> tensors = tensors_behind(input.graph(), met);
  std::ranges::reverse(tensors);
  return tensors;
}

}  // namespace

StoreRules store_rules_of(const Job& job) {
  StoreRules rules{.freeze = job.settings.freeze, .keeps_average = job.settings.ema > 0};
  for (const OptimizerGroup& group : job.optimizer_groups) rules.groups.push_back(group.match);
  return rules;
}

FreshEnds fresh_ends(const Job& job, const DataSet& example) {
  if (job.settings.fresh.empty()) return {};
  const ExampleTrace traced(job, example);
  const auto is_matrix = [](const Operation* op) { return op->is("parameter") && op->result().rank() > 1; };
  const auto is_kept = [&](const Operation* op) { return !matches(job.settings.fresh, op->get<std::string>("name")); };
  FreshEnds ends;
  for (const auto& [name, input] : traced.inputs) {
    const std::vector<const Operation*> all = tensors_after(input.values);
    const auto stem = std::ranges::find_if(all, is_matrix);
    if (stem != all.end() && std::ranges::find_if(all, is_kept) > stem) ends.inputs.insert(name);
  }
  for (const auto& [name, output] : traced.outputs) {
    const std::vector<const Operation*> all = tensors_before(output.values);
    const auto last = std::ranges::find_if(all, is_matrix);
    if (last != all.end() && !is_kept(*last)) ends.heads.insert(name);
  }
  return ends;
}

void check_fine_tuning(const Job& job, const Parameters& parameters) {
  const TrainSettings& settings = job.settings;
  if (parameters.all().empty()) refuse("the model has nothing to train; add a layer with weights, such as dense");
  Names names;
  for (const Parameter* tensor : parameters.tensors()) names.push_back(tensor->name);
  check_each_matches(settings.freeze, "train.freeze", names);
  check_each_matches(settings.fresh, "train.fresh", names);
  check_groups(job.optimizer_groups, names);
  if (parameters.trainable().empty())
    refuse("train.freeze matches all of the model's weights, so there is nothing to train; leave a layer out of it");
  if (!(settings.ema >= 0 && settings.ema < 1)) refuse("train.ema must be from 0 to below 1, not {}", settings.ema);
}

}  // namespace lockstep

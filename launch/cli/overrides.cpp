#include "launch/cli/overrides.hpp"

#include <algorithm>
#include <map>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

// Whether `key` is `section`, or a key below it.
bool is_within(const std::string& key, const std::string& section) { return (key + ".").starts_with(section + "."); }

bool is_within(const std::string& key, const Names& sections) {
  return std::ranges::any_of(sections, [&](const std::string& section) { return is_within(key, section); });
}

std::string key_of(const std::string& assignment) { return assignment.substr(0, assignment.find('=')); }

// For the commands that take a run.
bool is_used(const std::string& command, const std::string& key, bool has_inputs) {
  const bool reads_data = command == "eval" || command == "predict";
  if (is_within(key, Names{"model", "train.timeout", "data.fitted", "data.shape", "data.standardize", "data.classes"}))
    return true;
  if (is_within(key, Names{"data.augment", "data.negative_weights", "data.balance", "data.folds"})) return false;
  if (is_within(key, Names{"data.valid", "data.test"})) return command == "eval" && !has_inputs;
  if (is_within(key, Names{"data.missing", "data.images"})) return command != "generate";
  if (is_within(key, "data.train") && command == "generate") return true;
  if (is_within(key, "data")) return reads_data;
  if (is_within(key, "loss")) return command == "eval" || (key == "loss" && command != "generate");
  if (key == "train.precision") return command != "export";
  return reads_data && is_within(key, Names{"train.batch", "train.micro_batch", "train.stream_data"});
}

}  // namespace

void refuse_idle_overrides(const std::string& command, const Arguments& arguments) {
  static const std::map<std::string, std::string> kAdvice{
      {"train.init", "choose its weights with --weights"},
      {"train.early_stop", "choose its weights with --weights"},
      {"train.seed", command == "generate" ? "use --seed" : "the run has settled it"}};
  const bool takes_run = std::ranges::count(Names{"eval", "predict", "export", "generate"}, command) > 0;
  const bool only_times = command == "bench" || command == "scale";
  for (const std::string& assignment : arguments.overrides) {
    const std::string key = key_of(assignment);
    const bool is_idle = takes_run ? !is_used(command, key, !arguments.inputs.empty())
                                   : only_times && is_within(key, Names{"train.checkpoint_every", "train.log_every",
                                                                        "train.valid_every", "train.early_stop"});
    if (!is_idle) continue;
    const auto advice = std::ranges::find_if(kAdvice, [&](const auto& entry) { return is_within(key, entry.first); });
    refuse("--set {}: `{}` does not use {}; {}", assignment, command, key,
           takes_run && advice != kAdvice.end() ? advice->second : "leave it out");
  }
}

void refuse_settled_overrides(const Arguments& arguments) {
  for (const std::string& assignment : arguments.overrides) {
    if (const std::string key = key_of(assignment); is_within(key, Names{"data.standardize", "data.classes"}))
      refuse("--set {}: training has settled {}, and the weights depend on it; leave it out", assignment, key);
  }
}

void refuse_overrides_of_inputs(const Arguments& arguments, const Missing& trained) {
  Names keys{"data.define", "data.images"};
  // Otherwise no model has seen a row with a gap.
  if (trained.action == Missing::Action::mean || trained.action == Missing::Action::fill)
    keys.emplace_back("data.missing");
  for (const std::string& assignment : arguments.overrides) {
    if (!is_within(key_of(assignment), keys)) continue;
    refuse(
        "--set {}: a row's fold follows from its inputs, so with other ones it could meet a model that saw it; leave "
        "that out, or train with data.folds.by",
        assignment);
  }
}

}  // namespace lockstep

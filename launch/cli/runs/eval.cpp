#include <algorithm>
#include <charconv>
#include <sstream>

#include "kernels/core/error.hpp"
#include "launch/cli/runs/run_inputs.hpp"
#include "launch/console/eval_output.hpp"
#include "runtime/analysis/permutation.hpp"
#include "runtime/folds/out_of_fold.hpp"
#include "runtime/inference/evaluator.hpp"

namespace lockstep {
namespace {

RejectionChoice choice_of(const Arguments& arguments) {
  RejectionChoice choice{arguments.signal, arguments.background};
  for (const std::string& list : arguments.efficiencies) {
    std::istringstream words(list + ",");
    for (std::string word; std::getline(words, word, ',');) {
      double& share = choice.efficiencies.emplace_back();
      const char* end = word.data() + word.size();
      if (std::from_chars(word.data(), end, share).ptr != end || !(share > 0 && share <= 1))
        refuse("--efficiency takes shares above 0 and up to 1, as in 0.6,0.85, but got {}", shown(word));
    }
  }
  return choice;
}

Metrics metrics_of(const Rank& rank, const TrainedModel& trained, const DataSet& set, const std::string& name) {
  if (!trained.folds.empty()) return evaluate_out_of_fold(rank, trained.folds, set);
  Metrics metrics = evaluate(rank, trained.job, set);
  if (name != "valid" || !trained.data.preparation.balance || trained.job.schema.format == 1) return metrics;
  const Metrics balanced = evaluate(rank, trained.job, balanced_for_scoring(trained.job, set));
  metrics.loss = balanced.loss;
  for (size_t head = 0; head < metrics.heads.size(); ++head) metrics.heads[head].loss = balanced.heads[head].loss;
  return metrics;
}

}  // namespace

void eval_command(const World& world, const Arguments& arguments) {
  RejectionChoice choice;
  world.together([&] { choice = choice_of(arguments); });
  TrainedModel trained = run_in_float32(world, arguments);
  DataSet set, training;
  Names classes;
  std::string name = "files";
  with_reader(world, trained.data.options, trained.job.schema, [&](DataReader& reader) {
    if (!trained.folds.empty() && (arguments.ranks_features || arguments.tests_overtraining))
      refuse("--ranking and --overtraining are for one model; name the folder of one of the run's folds");
    if (!arguments.inputs.empty() && trained.data.is_corpus() && !names_roles(arguments)) {
      const Paths files(arguments.inputs.begin(), arguments.inputs.end());
      set = open_set(trained.data.corpus_like_training(files), reader, trained.job);
    } else if (!arguments.inputs.empty()) {
      set = reader.read(sources_to_score(trained, arguments));
      if (!set.target && set.targets.empty())
        refuse("{} has no target; give --target, or a --label for each --input", set.name());
    } else if (names_roles(arguments)) {
      refuse("--key, --target, --label, --weight and --length go with --input");
    } else {
      std::tie(set, name) = trained.open_held_set(reader);
    }
    trained.check_input(set);
    if (!trained.folds.empty()) set = trained.data.folds.with_keys(set);
    classes = reader.schema().classes;
    if (arguments.ranks_features && !has_features_to_rank(trained.job, set))
      refuse("--ranking needs a model that has several features or inputs, and is not stateful");
    if (!arguments.tests_overtraining) return;
    if (std::ranges::none_of(trained.job.all_heads(),
                             [](const Head& head) { return head.loss.probabilities != nullptr; }))
      refuse("--overtraining compares the scores of each class, but the model has no classes");
    training = trained.open_training_set(reader);
  });
  warn_of_unknown_scaling(world, trained.job, set);
  const Rank rank(world, arguments.device);
  trained.adopt_classes(rank, set, classes);
  EvalOutput output{
      trained.job, name, set.examples(), trained.weights, weights_used(trained), metrics_of(rank, trained, set, name),
      choice};
  if (training) output.training = evaluate(rank, trained.job, training);
  if (arguments.ranks_features) output.ranking = rank_features(rank, trained.job, set);
  const Watchdog::Phase scoring(world.watchdog(), kScoring);
  world.together([&] {
    if (world.is_root()) fmt::print("{}", arguments.json ? output.json() : output.text());
  });
}

}  // namespace lockstep

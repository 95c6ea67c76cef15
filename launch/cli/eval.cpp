#include <nlohmann/json.hpp>

#include <algorithm>

#include "kernels/core/error.hpp"
#include "launch/cli/run_inputs.hpp"
#include "runtime/inference/evaluator.hpp"

namespace lockstep {
namespace {

// `loss` counts a weight of 2 as two examples, whatever the job divides by.
NamedValues figures_of(const Metrics& metrics) {
  NamedValues figures;
  for (const auto& [name, value] : {std::pair{"loss", metrics.mean_loss},
                                    {"job_loss", metrics.loss},
                                    {"accuracy", metrics.accuracy},
                                    {"auc", metrics.auc},
                                    {"perplexity", metrics.perplexity}}) {
    if (value) figures.emplace_back(name, *value);
  }
  std::ranges::copy(metrics.errors, std::back_inserter(figures));
  return figures;
}

void print_json(const Metrics& metrics, const std::string& set, int examples, const TrainedModel& trained) {
  const Names& classes = trained.job.schema.classes;
  nlohmann::ordered_json json{{"set", set}, {"examples", examples}, {"weights", trained.weights}};
  for (const auto& [name, value] : figures_of(metrics)) json[name] = value;
  if (!classes.empty()) json["classes"] = classes;
  if (!metrics.confusion.empty()) json["confusion"] = metrics.confusion;
  fmt::print("{}\n", json.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

void print_table(const Metrics& metrics, const std::string& set, int examples, const TrainedModel& trained) {
  Names classes = trained.job.schema.classes;
  fmt::print("{:<12}{}\n{:<12}{}\n{:<12}{}\n", "set", set, "examples", examples, "weights", weights_used(trained));
  for (const auto& [name, value] : figures_of(metrics)) fmt::print("{:<12}{:.6g}\n", name, value);
  const Confusion& matrix = metrics.confusion;
  if (matrix.empty()) return;
  while (classes.size() < matrix.size()) classes.push_back(std::to_string(classes.size()));
  const size_t width = std::max<size_t>(10, std::ranges::max(classes, {}, &std::string::size).size()) + 2;
  fmt::print("\nconfusion: a row for each true class, a column for each predicted one\n{:{}}", "", width);
  for (const std::string& name : classes) fmt::print("{:>{}}", name, width);
  for (size_t row = 0; row < matrix.size(); ++row) {
    fmt::print("\n{:<{}}", classes[row], width);
    for (const double cell : matrix[row]) fmt::print("{:>{}.7g}", cell, width);
  }
  fmt::print("\n");
}

}  // namespace

void eval_command(const World& world, const Arguments& arguments) {
  TrainedModel trained = run_in_float32(world, arguments);
  DataSet set;
  Names classes;
  std::string name = "files";
  with_reader(world, trained.data.options, trained.job.schema, [&](DataReader& reader) {
    const bool names_roles = !(arguments.target + arguments.weight + arguments.length).empty() ||
                             !arguments.keys.empty() || !arguments.labels.empty();
    if (!arguments.inputs.empty() && trained.data.is_corpus() && !names_roles) {
      const Paths files(arguments.inputs.begin(), arguments.inputs.end());
      set = open_set(trained.data.corpus_like_training(files), reader, trained.job);
    } else if (!arguments.inputs.empty()) {
      set = reader.read(sources_to_score(trained, arguments));
      if (!set.target && set.targets.empty())
        refuse("{} has no target; give --target, or a --label for each --input", set.name());
    } else if (names_roles) {
      refuse("--key, --target, --label, --weight and --length go with --input");
    } else {
      std::tie(set, name) = trained.open_held_set(reader);
    }
    trained.check_input(set);
    classes = reader.schema().classes;
  });
  warn_of_unknown_scaling(world, trained.job, set);
  const Rank rank(world, arguments.device);
  trained.adopt_classes(rank, set, classes);
  Metrics metrics = evaluate(rank, trained.job, set);
  if (name == "valid" && trained.data.preparation.balance && trained.job.schema.format > 1)
    metrics.loss = evaluate(rank, trained.job, balanced_for_scoring(trained.job, set)).loss;
  if (!world.is_root()) return;
  if (arguments.json) return print_json(metrics, name, set.examples(), trained);
  print_table(metrics, name, set.examples(), trained);
}

}  // namespace lockstep

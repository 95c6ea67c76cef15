// The commands that take a run.
#include <nlohmann/json.hpp>

#include <algorithm>

#include "kernels/core/error.hpp"
#include "kernels/system/warnings.hpp"
#include "launch/cli/commands.hpp"
#include "launch/cli/overrides.hpp"
#include "launch/console/stop_signals.hpp"
#include "launch/job/trained_model.hpp"
#include "runtime/data/image_files/image_files.hpp"
#include "runtime/data/images/image_folder.hpp"
#include "runtime/export/onnx_export.hpp"
#include "runtime/inference/evaluator.hpp"
#include "runtime/inference/predictor.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

TrainedModel run_of(const World& world, const Arguments& arguments) {
  TrainedModel trained;
  world.together([&] {
    trained = read_run(arguments.subject, arguments.overrides, arguments.weights, &world.watchdog());
    if (trained.job.schema.examples > 0) refuse_settled_overrides(arguments);
  });
  return trained;
}

// Unless the job asks for bf16, scores are the same on every device and in ONNX.
TrainedModel run_in_float32(const World& world, const Arguments& arguments) {
  TrainedModel trained = run_of(world, arguments);
  Precision& precision = trained.job.settings.precision;
  if (precision == Precision::automatic) precision = Precision::fp32;
  return trained;
}

std::string weights_used(const TrainedModel& trained) {
  const fs::path& path = trained.job.settings.init_file;
  if (trained.weights == path.string()) return trained.weights;
  return fmt::format("{} ({}{})", trained.weights, fs::is_directory(path) ? "the newest checkpoint in " : "",
                     path.string());
}

void say_weights(const World& world, const TrainedModel& trained, std::FILE* stream = stdout) {
  if (world.is_root()) fmt::print(stream, "Weights: {}\n", weights_used(trained));
}

Source source_of(const TrainedModel& trained, const Arguments& arguments, const Paths& files) {
  Source source = trained.data.like_training(files);
  source.input.names = arguments.keys;
  const bool are_matched_by_name = trained.job.schema.format > 1 && std::ranges::any_of(files, is_image_path);
  // Each word is a file, or else a column or key of the input.
  for (const auto& [role, word] : {std::pair{&Source::target, arguments.target},
                                   {&Source::weight, arguments.weight},
                                   {&Source::length, arguments.length}}) {
    std::error_code ignored;
    if (!word.empty())
      source.*role =
          fs::is_regular_file(word, ignored) ? trained.data.role_in(word, role, are_matched_by_name) : Role{{word}};
  }
  return source;
}

std::vector<Source> sources_to_score(const TrainedModel& trained, const Arguments& arguments) {
  const auto& inputs = arguments.inputs;
  if (arguments.labels.empty()) return {source_of(trained, arguments, {inputs.begin(), inputs.end()})};
  if (arguments.labels.size() != inputs.size()) refuse("give one --label for each --input, or none");
  std::vector<Source> sources;
  for (size_t i = 0; i < inputs.size(); ++i) {
    Source& source = sources.emplace_back(source_of(trained, arguments, {inputs[i]}));
    source.target = {};
    source.label = arguments.labels[i];
  }
  return sources;
}

// Floats may have been normalised in any way before training saw them.
void warn_of_unknown_scaling(const World& world, const Job& job, const DataSet& set) {
  if (world.is_root() && set.input && holds_image_files(*set.input) && !job.schema.has_pixels &&
      job.schema.levels == Levels::unknown)
    warn("the model was trained on floats; the result is right only if those were pixels from 0 to 1");
}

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

void predict_command(const World& world, const Arguments& arguments) {
  const TrainedModel trained = run_in_float32(world, arguments);
  Source source = source_of(trained, arguments, {arguments.inputs.begin(), arguments.inputs.end()});
  source.target = source.weight = {};
  source.targets = source.weights = {};
  source.has_class_folders = false;
  ReadOptions options = trained.data.options;
  if (options.missing.action == Missing::Action::drop) options.missing = {};  // each row must have its output
  DataSet set;
  KeptColumns kept;
  with_reader(world, options, trained.job.schema, [&](DataReader& reader) {
    try {
      set = reader.read({source});
    } catch (const InputError& error) {
      if (!trained.data.is_corpus()) throw;
      refuse("`predict` takes an array of tokens [N, T]; `eval` scores a text or token file ({})", error.what());
    }
    trained.check_input(set);
    if (world.is_root()) kept = reader.keep(source, arguments.kept);
  });
  warn_of_unknown_scaling(world, trained.job, set);
  const Rank rank(world, arguments.device);
  const StopSignals signals;  // so that an unfinished output is removed
  predict(rank, trained.job, set, arguments.output, arguments.probabilities, std::move(kept), StopSignals::have_come);
  say_weights(world, trained);
}

void export_command(const World& world, const Arguments& arguments) {
  const TrainedModel trained = run_in_float32(world, arguments);
  export_onnx(world, trained.job, trained.example_shape, arguments.output, {arguments.probabilities});
  say_weights(world, trained);
  if (trained.job.model.is_stateful && world.is_root())
    warn("the exported model starts each call from a state of zeros, so give it whole sequences");
}

void generate_command(const World& world, const Arguments& arguments) {
  const TrainedModel trained = run_of(world, arguments);
  const std::string text = generate(Rank(world, arguments.device), trained.job,
                                    static_cast<int>(trained.example_shape[0]), arguments.sampling);
  say_weights(world, trained, stderr);
  if (world.is_root()) fmt::print("{}{}", text, text.ends_with('\n') ? "" : "\n");
}

}  // namespace lockstep

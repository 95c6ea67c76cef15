#include "launch/job/run_summary.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <iterator>

#include "kernels/core/error.hpp"
#include "kernels/system/files.hpp"
#include "launch/job/run_record.hpp"
#include "launch/job/yaml/job_yaml.hpp"
#include "runtime/results/curves.hpp"
#include "runtime/run_folder/run_folder.hpp"
#include "runtime/train/checkpoints/snapshot.hpp"
#include "runtime/train/step/identity.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

constexpr const char* kWatchedKey = "train.early_stop.metric";

bool has_job_file(const fs::path& run) { return fs::is_regular_file(run / RunFolder::kJobFile) && !is_saved_run(run); }

// So that 1e-3 and 0.001 are the same.
std::string plain(const std::string& text) {
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  return error == std::errc() && end == text.data() + text.size() ? fmt::to_string(number) : text;
}

// Each value under a dotted key. The kind of a layer, an optimizer or a loss is a value, and its options lie beside it.
class Flattener {
 public:
  explicit Flattener(const YAML::Node& job) {
    const YAML::Node data = job["data"];
    has_heads_ = data && data.IsMap() && data["fitted"] && data["fitted"]["heads"];
    add("", job, false);
  }

  Facts settings;

 private:
  bool holds_a_kind(const std::string& key) const {
    if (key == "optimizer" || key == "schedule") return true;
    return has_heads_ ? key.starts_with("loss.") && std::ranges::count(key, '.') == 1 : key == "loss";
  }

  void add(const std::string& key, const YAML::Node& node, bool is_kind) {
    if (key == "data.shape" || (key.starts_with("data.fitted.") && key != "data.fitted.examples")) return;
    const std::string below = key.empty() ? "" : key + ".";
    if (node.IsScalar()) {
      settings[key] = plain(node.Scalar());
    } else if (node.IsSequence()) {
      add_list(key, node);
    } else if (node.IsMap() && is_kind && node.size() == 1) {
      settings[key] = node.begin()->first.Scalar();
      const YAML::Node options = node.begin()->second;
      add(options.IsScalar() ? below + settings[key] : key, options, false);
    } else if (node.IsMap()) {
      for (const auto& item : node)
        add(below + item.first.Scalar(), item.second, holds_a_kind(below + item.first.Scalar()));
    }
  }

  void add_list(const std::string& key, const YAML::Node& list) {
    const bool has_kinds = (key.starts_with("model") && !key.ends_with(".from")) || key == "data.augment";
    const bool has_layers = key == "model" || key.ends_with(".layers");
    Names words;
    for (const YAML::Node& item : list) {
      if (item.IsScalar()) words.push_back(plain(item.Scalar()));
    }
    if (!has_layers && words.size() == list.size()) {
      settings[key] = fmt::format("[{}]", fmt::join(words, ", "));
      return;
    }
    for (size_t index = 0; index < list.size(); ++index) add(fmt::format("{}.{}", key, index), list[index], has_kinds);
  }

  bool has_heads_;
};

Facts settings_of(const fs::path& run, bool from_checkpoint) {
  if (auto checkpoint = from_checkpoint ? CheckpointFolder(run / "checkpoints").newest() : std::nullopt) {
    add_later_defaults(checkpoint->job);
    std::erase_if(checkpoint->job, [](const auto& fact) { return fact.first.starts_with(kKernelPrefix); });
    return std::move(checkpoint->job);
  }
  return has_job_file(run) ? Flattener(parse_job(run / RunFolder::kJobFile, {}).node()).settings : Facts{};
}

RunSummary summary_of(const fs::path& run, bool from_checkpoint) {
  const fs::path log = run / RunFolder::kMetricsFile;
  if (!fs::is_regular_file(log) && !(has_job_file(run) && RunRecord::of_job_file(run)))
    refuse("{} is not the folder of a run: it has no {}", run.string(), RunFolder::kMetricsFile);
  Curves curves = fs::is_regular_file(log) ? curves_in(read_file(log)) : Curves{};
  RunSummary summary;
  summary.is_finished =
      fs::exists(run / (RunFolder::has_folds(run) ? RunFolder::kReportFile : RunFolder::kWeightsFile));
  summary.settings = settings_of(run, from_checkpoint);
  if (curves.contains("step")) summary.steps = static_cast<int64_t>(curves["step"].back().step);
  const auto watched = summary.settings.find(kWatchedKey);
  // Where the training loss is watched, no logged figure says which epoch was the best.
  const bool is_named = watched != summary.settings.end() && watched->second != "loss";
  summary.watched_metric = is_named ? watched->second : curves.contains("valid_loss") ? "valid_loss" : "";
  if (curves.contains("loss")) summary.results.emplace_back("last_loss", curves["loss"].back().value);
  if (const std::optional<double> best = best_step(curves, summary.watched_metric)) {
    summary.results.emplace_back("best_epoch", value_at(curves, "epoch", *best).value_or(1));
    summary.results.emplace_back("best_step", *best);
    for (const auto& [name, readings] : curves) {
      if (const auto value = value_at(curves, name, *best); value && name.starts_with("valid_"))
        summary.results.emplace_back(name, *value);
    }
  }
  for (const auto& [name, readings] : curves) {
    if (name.starts_with("test_")) summary.results.emplace_back(name, readings.back().value);
  }
  return summary;
}

}  // namespace

std::vector<RunSummary> summaries_of(const std::vector<fs::path>& runs) {
  const bool from_checkpoints = !std::ranges::all_of(runs, has_job_file);
  std::vector<RunSummary> summaries;
  summaries.reserve(runs.size());
  for (const fs::path& run : runs) summaries.push_back(summary_of(run, from_checkpoints));
  // What a run's kind does not record, such as a layer's options, is no difference.
  const auto is_disputed = [&](const auto& setting) {
    return std::ranges::any_of(summaries, [&](const RunSummary& other) {
      return other.settings.contains(setting.first) ? other.settings.at(setting.first) != setting.second
                                                    : !from_checkpoints;
    });
  };
  std::vector<Facts> differing(summaries.size());
  for (size_t run = 0; run < summaries.size(); ++run)
    std::ranges::copy_if(summaries[run].settings, std::inserter(differing[run], differing[run].end()), is_disputed);
  for (size_t run = 0; run < summaries.size(); ++run) summaries[run].settings = std::move(differing[run]);
  return summaries;
}

}  // namespace lockstep

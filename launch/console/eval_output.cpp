#include "launch/console/eval_output.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <iterator>

#include "kernels/core/error.hpp"
#include "runtime/formats/words/names.hpp"
#include "runtime/results/overtraining.hpp"
#include "runtime/results/rejection.hpp"
#include "runtime/results/table.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::ordered_json;

struct Rejection {
  ClassPair pair;
  double efficiency;  // as asked for
  WorkingPoint point;
};

struct HeadResult {
  const Metrics& metrics;
  Names given_names, classes;  // the latter has numbers where names are lacking
  std::vector<Rejection> rejections{};
  std::vector<Overtraining> tests{};

  Json class_json(size_t index) const { return index < given_names.size() ? Json(classes[index]) : Json(index); }
};

const Metrics& head_of(const Metrics* metrics, size_t index) {
  return metrics->heads.empty() ? *metrics : metrics->heads[index];
}

// Empty for a head that lacks the chosen classes.
std::vector<ClassPair> pairs_for(const HeadResult& head, const RejectionChoice& choice) {
  const Names classes(head.classes.begin(),
                      head.classes.begin() + static_cast<ptrdiff_t>(head.metrics.scores->classes()));
  const auto place = [&](const std::string& name) {
    return name.empty() ? std::nullopt : find_name(classes, name, "the list of classes");
  };
  const std::optional<size_t> signal = place(choice.signal), background = place(choice.background);
  if (signal.has_value() == choice.signal.empty() || background.has_value() == choice.background.empty()) return {};
  return pairs_to_show(*head.metrics.scores, head.given_names, signal, background);
}

[[noreturn]] void refuse_choice(const std::vector<HeadResult>& heads, const RejectionChoice& choice) {
  Names known;
  for (const HeadResult& head : heads) {
    const std::string& name = head.metrics.head;
    if (head.metrics.scores && !head.classes.empty())
      known.push_back(listed(head.classes) + (name.empty() ? "" : " for " + name));
  }
  if (known.empty())
    refuse("--signal, --background and --efficiency need a model of classes whose outputs are few enough for an AUC");
  if (choice.signal.empty() && choice.background.empty())
    refuse("there are too many classes to show them all at that --efficiency; choose one with --signal");
  refuse("--signal and --background take two different classes of one head; the classes are {}",
         fmt::join(known, "; "));
}

std::vector<HeadResult> results_of(const EvalOutput& output) {
  const RejectionChoice& choice = output.choice;
  const std::vector<double> efficiencies = choice.efficiencies.empty()
                                               ? std::vector(kUsualEfficiencies.begin(), kUsualEfficiencies.end())
                                               : choice.efficiencies;
  std::vector<HeadResult> heads;
  bool has_pairs = false;
  for (const std::string& name : output.job.head_names()) {
    const size_t index = heads.size();
    const Names& classes = output.job.schema.of_head(name).classes;
    HeadResult& head = heads.emplace_back(HeadResult{head_of(&output.metrics, index), classes, classes});
    if (!head.metrics.scores) continue;
    const Scores& scores = *head.metrics.scores;
    while (head.classes.size() < scores.classes()) head.classes.push_back(std::to_string(head.classes.size()));
    for (const ClassPair& pair : pairs_for(head, choice)) {
      has_pairs = true;
      const std::vector<WorkingPoint> points = working_points(scores, pair);
      if (points.empty()) continue;
      for (const double efficiency : efficiencies)
        head.rejections.push_back({pair, efficiency, point_at(points, efficiency)});
    }
    if (!output.training) continue;
    if (const auto& trained = head_of(&*output.training, index).scores)
      head.tests = overtraining_tests(*trained, scores);
  }
  if (!has_pairs && !(choice.signal.empty() && choice.background.empty() && choice.efficiencies.empty()))
    refuse_choice(heads, choice);
  return heads;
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

Json or_null(const std::optional<double>& value) { return value ? Json(*value) : Json(); }

void add_figures(Json& json, const Metrics& metrics) {
  for (const auto& [name, value] : figures_of(metrics)) json[name] = value;
}

void add_head(Json& json, const HeadResult& head) {
  add_figures(json, head.metrics);
  if (!head.given_names.empty()) json["classes"] = head.given_names;
  if (!head.metrics.confusion.empty()) json["confusion"] = head.metrics.confusion;
  for (const auto& [pair, efficiency, point] : head.rejections) {
    json["working_points"].push_back({{"signal", head.class_json(pair.signal)},
                                      {"background", pair.background ? head.class_json(*pair.background) : Json()},
                                      {"efficiency", efficiency},
                                      {"signal_efficiency", point.signal_efficiency},
                                      {"background_efficiency", point.background_efficiency},
                                      {"rejection", or_null(point.rejection())},
                                      {"uncertainty", or_null(point.rejection_uncertainty())},
                                      {"cut", point.cut()},
                                      {"cut_log_odds", point.log_odds}});
  }
  for (const Overtraining& test : head.tests) {
    json["overtraining"].push_back({{"class", head.class_json(test.tested_class)},
                                    {"statistic", test.statistic},
                                    {"p_value", test.p_value},
                                    {"training_size", test.train_size},
                                    {"size", test.held_size}});
  }
}

std::string figures_text(const Metrics& metrics) {
  std::string text;
  for (const auto& [name, value] : figures_of(metrics)) text += fmt::format("{:<12}{:.6g}\n", name, value);
  return text;
}

std::string titled(const std::string& title, const Table& table) {
  return table.rows.size() < 2 ? "" : fmt::format("\n{}\n{}", title, table.text());
}

std::string head_text(const HeadResult& head) {
  Table confusion{{{""}}};
  for (size_t row = 0; const std::vector<double>& cells : head.metrics.confusion) {
    confusion.rows[0].push_back(head.classes[row]);
    confusion.rows.push_back({head.classes[row++]});
    for (const double cell : cells) confusion.rows.back().push_back(fmt::format("{:.7g}", cell));
  }
  Table points{{{"signal", "background", "efficiency", "rejection", "cut"}}, 2};
  for (const auto& [pair, efficiency, point] : head.rejections) {
    points.rows.push_back({head.classes[pair.signal], pair.background ? head.classes[*pair.background] : "the rest",
                           fmt::format("{:g}", efficiency), point.rejection_text(), point.cut_text()});
  }
  Table tests{{{"class", "statistic", "p-value"}}};
  for (const Overtraining& test : head.tests) {
    tests.rows.push_back(
        {head.classes[test.tested_class], fmt::format("{:.4f}", test.statistic), fmt::format("{:.3g}", test.p_value)});
  }
  return figures_text(head.metrics) +
         titled("confusion: a row for each true class, a column for each predicted one", confusion) +
         titled(fmt::format("working points: the cut is on {}",
                            head.rejections.empty() ? "" : cut_meaning(*head.metrics.scores)),
                points) +
         titled("overtraining: a Kolmogorov-Smirnov test of each class's scores against the training set's", tests);
}

std::string ranking_text(const FeatureRanking& ranking, const Job& job) {
  Table table{{{"feature", "rise"}}};
  const size_t heads = job.heads.size() > 1 ? job.heads.size() : 0;
  for (size_t head = 0; head < heads; ++head) table.rows[0].push_back(job.heads[head].name);
  for (const FeatureRank& feature : ranking.features) {
    table.rows.push_back({feature.name, fmt::format("{:.4g}", feature.rise)});
    for (size_t head = 0; head < heads; ++head)
      table.rows.back().push_back(fmt::format("{:.4g}", feature.by_head[head]));
  }
  return titled(fmt::format("ranking: how the loss rises from {:.4g} when a feature is shuffled among {} examples",
                            ranking.loss, ranking.examples),
                table);
}

}  // namespace

std::string EvalOutput::json() const {
  Json all{{"set", set}, {"examples", examples}, {"weights", weights}};
  if (!job.heads.empty()) add_figures(all, metrics);
  for (const HeadResult& head : results_of(*this))
    add_head(job.heads.empty() ? all : all["heads"][head.metrics.head], head);
  if (ranking) {
    Json features = Json::array();
    for (const FeatureRank& feature : ranking->features) {
      Json one{{"name", feature.name}, {"rise", feature.rise}};
      for (size_t head = 0; head < feature.by_head.size(); ++head)
        one["heads"][job.heads[head].name] = feature.by_head[head];
      features.push_back(std::move(one));
    }
    all["ranking"] = {{"examples", ranking->examples},
                      {"repeats", ranking->repeats},
                      {"loss", ranking->loss},
                      {"features", features}};
  }
  return all.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

std::string EvalOutput::text() const {
  std::string all =
      fmt::format("{:<12}{}\n{:<12}{}\n{:<12}{}\n", "set", set, "examples", examples, "weights", weights_in_words);
  if (!job.heads.empty()) all += figures_text(metrics);
  for (const HeadResult& head : results_of(*this))
    all += (job.heads.empty() ? "" : fmt::format("\n{:<12}{}\n", "head", head.metrics.head)) + head_text(head);
  return all + (ranking ? ranking_text(*ranking, job) : "");
}

}  // namespace lockstep

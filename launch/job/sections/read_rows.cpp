#include "launch/job/sections/read_rows.hpp"

#include <algorithm>

#include "runtime/data/expressions/expression.hpp"

namespace lockstep {
namespace {

// Refuses an expression that cannot be read, before any file is opened.
Definition read_definition(const std::string& name, const Entry& entry) {
  if (!entry.node().IsScalar() || entry.node().Tag().size() > 1)
    entry.refuse("expected an expression; put it in quotes if it starts with a sign, or has a colon or a comma");
  return ColumnExpression({name, entry.node().Scalar(), entry.place()}).definition();
}

bool is_flag(const Entry& entry, bool wanted) {
  return entry.node().IsScalar() && entry.node().Scalar() == (wanted ? "true" : "false");
}

Windowing read_window(const Entry& entry) {
  Windowing window;
  entry.section([&](Section& keys) {
    window.steps = static_cast<int>(keys.required("steps").whole({1, kLargestWholeNumber}));
    for (const Entry& ahead : keys.or_default("ahead", "1").one_or_more())
      window.ahead.push_back(static_cast<int>(ahead.whole({0, kLargestWholeNumber})));
    if (const auto by = keys.find("by")) window.by = by->text();
    if (const auto time = keys.find("time")) window.time = is_flag(*time, false) ? "" : time->text();
  });
  if (window.ahead.empty()) entry.refuse("`ahead` needs a number of rows");
  return window;
}

YAML::Node window_node(const Windowing& window) {
  YAML::Node node;
  node["steps"] = window.steps;
  for (const int ahead : window.ahead) node["ahead"].push_back(ahead);
  if (!window.by.empty()) node["by"] = window.by;
  if (window.time) node["time"] = window.time->empty() ? "false" : *window.time;
  return node;
}

}  // namespace

void read_rows(Section& keys, ReadOptions& options) {
  if (const auto define = keys.find("define")) {
    const auto all = define->named();
    for (const auto& [name, expression] : all) {
      if (expression.node().IsNull())
        name.refuse("this has no expression; within {...}, put one with a comma in quotes");
    }
    options.definitions.clear();
    for (const auto& [name, expression] : all) options.definitions.push_back(read_definition(name.text(), expression));
  }
  if (const auto select = keys.find("select"))
    options.selection = is_flag(*select, true) ? std::nullopt : std::optional(read_definition("", *select));
  if (const auto window = keys.find("window"))
    options.window = is_flag(*window, false) ? Windowing{} : read_window(*window);
}

void inherit_rows(const ReadOptions& origin, Section keys, ReadOptions& options) {
  // Each of the run's goes after the last one before it that the job has, or else first.
  std::vector<Definition>& all = options.definitions;
  auto next = all.begin();
  for (const Definition& known : origin.definitions) {
    const auto own = std::ranges::find(all, known.name, &Definition::name);
    next = own == all.end() ? all.insert(next, known) + 1 : std::max(next, own + 1);
  }
  YAML::Node data = keys.entry().node(), define;
  for (const Definition& definition : all) define[definition.name] = definition.expression;
  if (!origin.definitions.empty()) {
    data.remove("define");
    data["define"] = define;
  }
  if (origin.selection && !keys.find("select")) {
    options.selection = origin.selection;
    data["select"] = origin.selection->expression;
  }
  if (origin.window && !keys.find("window")) {
    options.window = origin.window;
    data["window"] = window_node(origin.window);
  }
}

}  // namespace lockstep

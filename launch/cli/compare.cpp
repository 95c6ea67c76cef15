#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <set>

#include "launch/cli/commands.hpp"
#include "launch/job/run_summary.hpp"
#include "runtime/formats/words/names.hpp"
#include "runtime/results/table.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::ordered_json;
using Runs = std::vector<RunSummary>;

constexpr const char* kAbsent = "-";

Names differing_keys(const Runs& runs) {
  std::set<std::string> keys;
  for (const RunSummary& run : runs) {
    for (const auto& setting : run.settings) keys.insert(setting.first);
  }
  return {keys.begin(), keys.end()};
}

bool is_count(const std::string& result) { return result == "best_epoch" || result == "best_step"; }

std::string json_of(const Names& names, const Runs& runs) {
  const Names keys = differing_keys(runs);
  Json all = Json::array();
  for (const RunSummary& run : runs) {
    Json settings = Json::object(), results = Json::object();
    for (const std::string& key : keys)
      settings[key] = run.settings.contains(key) ? Json(run.settings.at(key)) : Json();
    for (const auto& [name, value] : run.results)
      results[name] = is_count(name) ? Json(std::llround(value)) : Json(value);
    all.push_back({{"run", names[all.size()]},
                   {"finished", run.is_finished},
                   {"steps", run.steps},
                   {"best_by", run.watched_metric.empty() ? Json() : Json(run.watched_metric)},
                   {"settings", settings},
                   {"metrics", results}});
  }
  return Json{{"runs", all}}.dump(-1, ' ', false, Json::error_handler_t::replace) + "\n";
}

Table transposed(const Table& table) {
  Table turned{std::vector<Names>(table.rows[0].size())};
  for (const Names& row : table.rows) {
    for (size_t col = 0; col < row.size(); ++col) turned.rows[col].push_back(row[col]);
  }
  return turned;
}

// The runs are its columns or its rows, whichever is narrower.
std::string table_of(const Names& names, const Runs& runs) {
  Table table{{{"run"}}};
  table.rows[0].insert(table.rows[0].end(), names.begin(), names.end());
  const auto put = [&](const std::string& label, size_t run, const std::string& cell) {
    auto row = std::ranges::find(table.rows, label, [](const Names& cells) { return cells[0]; });
    if (row == table.rows.end()) row = table.rows.emplace(row, runs.size() + 1, kAbsent);
    (*row)[0] = label;
    (*row)[run + 1] = cell;
  };
  for (const std::string& key : differing_keys(runs)) {
    for (size_t run = 0; run < runs.size(); ++run) {
      if (runs[run].settings.contains(key)) put(key, run, runs[run].settings.at(key));
    }
  }
  for (size_t index = 0; const RunSummary& run : runs) {
    put("state", index, run.is_finished ? "finished" : "unfinished");
    put("steps", index, std::to_string(run.steps));
    for (const auto& [name, value] : run.results)
      put(name, index, is_count(name) ? fmt::format("{:.0f}", value) : fmt::format("{:#.5g}", value));
    ++index;
  }
  const std::string by_columns = table.text(), by_rows = transposed(table).text();
  return by_columns.find('\n') <= by_rows.find('\n') ? by_columns : by_rows;
}

}  // namespace

void compare_command(const World& world, const Arguments& arguments) {
  world.together([&] {
    if (!world.is_root()) return;
    const Runs runs = summaries_of({arguments.runs.begin(), arguments.runs.end()});
    fmt::print("{}", arguments.json ? json_of(arguments.runs, runs) : table_of(arguments.runs, runs));
  });
}

}  // namespace lockstep

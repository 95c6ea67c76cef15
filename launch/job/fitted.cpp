// data.fitted: the schema, as a run's job file keeps it.
#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "launch/job/readers.hpp"

namespace lockstep {
namespace {

constexpr std::array kNameLists{std::pair{"columns", &Schema::columns}, std::pair{"features", &Schema::features},
                                std::pair{"classes", &Schema::classes}};
constexpr std::array kFlags{std::pair{"header", &Schema::has_header}, std::pair{"lengths", &Schema::has_lengths},
                            std::pair{"pixels", &Schema::has_pixels}};

std::vector<double> read_doubles(const Entry& entry, bool must_be_positive) {
  std::vector<double> values;
  for (const Entry& item : entry.list()) {
    double& value = values.emplace_back();
    if (!YAML::convert<double>::decode(item.node(), value) || !std::isfinite(value) || (must_be_positive && value <= 0))
      item.refuse(must_be_positive ? "expected a number above 0" : "expected a number");
  }
  return values;
}

template <class Item>
void add_list(YAML::Node& node, const char* key, const std::vector<Item>& items) {
  if (items.empty()) return;
  YAML::Node list = node[key];
  for (const Item& item : items) list.push_back(fmt::format("{}", item));
  list.SetStyle(YAML::EmitterStyle::Flow);
}

}  // namespace

Standardization read_scaling(Section& keys) {
  return {read_doubles(keys.required("mean"), false), read_doubles(keys.required("deviation"), true)};
}

Schema read_fitted(const Entry& entry) {
  Schema schema;
  entry.section([&](Section& keys) {
    for (const auto& [key, member] : kNameLists) {
      const auto names = keys.find(key);
      for (const Entry& name : names ? names->list() : std::vector<Entry>{})
        (schema.*member).push_back(name.node().Scalar());
    }
    for (const auto& [key, member] : kFlags) schema.*member = keys.flag(key, false);
    schema.format = keys.whole("format", 1, kPositive);
    if (schema.format > kRunFormat) keys.required("format").refuse("a later version of Lockstep wrote this run");
    schema.examples = keys.whole("examples", 0, kNotNegative);
    if (keys.find("mean")) schema.scaling = read_scaling(keys);
  });
  return schema;
}

YAML::Node fitted_node(const Schema& schema) {
  YAML::Node node;
  if (schema.format > 1) node["format"] = schema.format;
  node["examples"] = schema.examples;
  for (const auto& [key, member] : kFlags) {
    if (schema.*member) node[key] = true;
  }
  for (const auto& [key, member] : kNameLists) add_list(node, key, schema.*member);
  add_list(node, "mean", schema.scaling.mean);
  add_list(node, "deviation", schema.scaling.deviation);
  return node;
}

}  // namespace lockstep

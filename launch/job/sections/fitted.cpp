// data.fitted: the schema, as a run's job file keeps it.
#include <fmt/format.h>

#include <charconv>
#include <cmath>

#include "launch/job/sections/read_images.hpp"
#include "launch/job/sections/readers.hpp"

namespace lockstep {
namespace {

constexpr std::array kNameLists{std::pair{"columns", &Schema::columns}, std::pair{"features", &Schema::features},
                                std::pair{"classes", &Schema::classes}, std::pair{"dates", &Schema::dates},
                                std::pair{"case_twins", &Schema::case_twins}};
constexpr std::array kFlags{std::pair{"header", &Schema::has_header}, std::pair{"lengths", &Schema::has_lengths},
                            std::pair{"pixels", &Schema::has_pixels}, std::pair{"inherited", &Schema::is_inherited},
                            std::pair{"pixel_targets", &Schema::has_pixel_targets}};
constexpr std::array kChecksums{std::pair{"valid_checksum", &Schema::valid_checksum},
                                std::pair{"test_checksum", &Schema::test_checksum}};
constexpr std::array kParts{std::pair{"inputs", &Schema::inputs}, std::pair{"heads", &Schema::heads}};

double read_double(const Entry& entry, bool must_be_positive) {
  double value = 0;
  if (!YAML::convert<double>::decode(entry.node(), value) || !std::isfinite(value) || (must_be_positive && value <= 0))
    entry.refuse(must_be_positive ? "expected a number above 0" : "expected a number");
  return value;
}

std::vector<double> read_doubles(const Entry& entry, bool must_be_positive) {
  std::vector<double> values;
  for (const Entry& item : entry.list()) values.push_back(read_double(item, must_be_positive));
  return values;
}

template <class Item>
void add_list(YAML::Node& node, const char* key, const std::vector<Item>& items) {
  if (items.empty()) return;
  YAML::Node list = node[key];
  for (const Item& item : items) list.push_back(fmt::format("{}", item));
  list.SetStyle(YAML::EmitterStyle::Flow);
}

Category read_category(const Entry& entry) {
  Category category;
  entry.section([&](Section& keys) {
    category.feature = keys.required("feature").text();
    for (const Entry& value : keys.required("values").list()) category.values.push_back(value.text());
  });
  return category;
}

YAML::Node category_node(const Category& category) {
  YAML::Node node;
  node["feature"] = category.feature;
  add_list(node, "values", category.values);
  return node;
}

}  // namespace

Standardization read_scaling(Section& keys, const std::string& prefix) {
  return {read_doubles(keys.required(prefix + "mean"), false), read_doubles(keys.required(prefix + "deviation"), true)};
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
    read_image_form(keys, schema);
    if (const auto categories = keys.find("categories")) {
      for (const Entry& category : categories->list()) schema.categories.push_back(read_category(category));
    }
    if (const auto means = keys.find("fill")) schema.means = read_doubles(*means, false);
    schema.format = keys.whole("format", 1, kPositive);
    if (schema.format > kRunFormat) keys.required("format").refuse("a later version of Lockstep wrote this run");
    schema.examples = keys.whole("examples", 0, kNotNegative);
    if (keys.find("mean")) schema.scaling = read_scaling(keys);
    if (keys.find("target_mean")) schema.target_scaling = read_scaling(keys, "target_");
    if (const auto weight = keys.find("mean_weight")) schema.mean_weight = read_double(*weight, true);
    if (const auto seed = keys.find("split_seed")) schema.split_seed = static_cast<unsigned>(seed->whole(kSeeds));
    for (const auto& [key, member] : kChecksums) {
      if (const auto checksum = keys.find(key)) schema.*member = checksum->text();
    }
    if (const auto shape = keys.find("shape")) schema.shape = read_shape(*shape);
    for (const auto& [key, member] : kParts) {
      const auto parts = keys.find(key);
      for (const auto& [name, part] : parts ? parts->named() : std::vector<std::pair<Entry, Entry>>{})
        (schema.*member).emplace_back(read_fitted(part)).name = name.text();
    }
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
  add_image_form(node, schema);
  for (const auto& [key, member] : kNameLists) add_list(node, key, schema.*member);
  for (const Category& category : schema.categories) node["categories"].push_back(category_node(category));
  add_list(node, "fill", schema.means);
  add_list(node, "mean", schema.scaling.mean);
  add_list(node, "deviation", schema.scaling.deviation);
  add_list(node, "target_mean", schema.target_scaling.mean);
  add_list(node, "target_deviation", schema.target_scaling.deviation);
  if (schema.mean_weight > 0) node["mean_weight"] = fmt::to_string(schema.mean_weight);
  if (schema.split_seed) node["split_seed"] = *schema.split_seed;
  for (const auto& [key, member] : kChecksums) {
    if (!(schema.*member).empty()) node[key] = schema.*member;
  }
  add_list(node, "shape", schema.shape);
  for (const auto& [key, member] : kParts) {
    for (const Schema& part : schema.*member) node[key][part.name] = fitted_node(part);
  }
  return node;
}

}  // namespace lockstep

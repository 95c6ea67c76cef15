#include "runtime/results/curves.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>
#include <sstream>

namespace lockstep {

Curves curves_in(const std::string& lines) {
  Curves curves;
  std::istringstream stream(lines);
  for (std::string line; std::getline(stream, line);) {
    const auto record = nlohmann::json::parse(line, nullptr, false);
    if (!record.contains("step") || !record["step"].is_number()) continue;
    for (const auto& item : record.items()) {
      if (item.value().is_number()) curves[item.key()].push_back({record["step"], item.value()});
    }
  }
  return curves;
}

std::optional<double> value_at(const Curves& curves, const std::string& metric, double step) {
  const auto curve = curves.find(metric);
  if (curve == curves.end()) return std::nullopt;
  const auto found = std::ranges::find(curve->second, step, &Reading::step);
  return found != curve->second.end() ? std::optional(found->value) : std::nullopt;
}

bool is_better_if_higher(const std::string& metric) { return metric.ends_with("accuracy") || metric.ends_with("auc"); }

std::string scaled_twin_of(const std::string& metric) {
  return metric.ends_with("_loss") ? metric.substr(0, metric.rfind('_')) + "_scaled_loss" : "";
}

std::optional<double> best_step(const Curves& curves, const std::string& metric) {
  const std::string twin = scaled_twin_of(metric);
  const auto curve = curves.find(curves.contains(twin) ? twin : metric);
  if (!metric.starts_with("valid_") || curve == curves.end()) return std::nullopt;
  const double sign = is_better_if_higher(metric) ? -1 : 1;
  return std::ranges::min(curve->second, {}, [&](const Reading& reading) { return sign * reading.value; }).step;
}

}  // namespace lockstep

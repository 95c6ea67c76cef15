// A run's metrics over time.
#pragma once

#include <map>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

struct Reading {
  double step, value;
};

using Curves = std::map<std::string, std::vector<Reading>>;  // by metric; `epoch` is one too

// From the text of metrics.jsonl. A damaged line costs only its own readings.
Curves curves_in(const std::string& lines);
std::optional<double> value_at(const Curves& curves, const std::string& metric, double step);

bool is_better_if_higher(const std::string& metric);
// The metric that decides in place of a loss, if a run has it: among targets of several units, the largest unit must
// not decide alone. Empty for other metrics.
std::string scaled_twin_of(const std::string& metric);
// The step of the first validation at which `metric` was best. Empty unless validations give that metric.
std::optional<double> best_step(const Curves& curves, const std::string& metric);

}  // namespace lockstep

// Measurements as text, JSON and a plot.
#pragma once

#include <string>
#include <vector>

#include "runtime/scaling/measurement.hpp"

namespace lockstep {

// Each by ascending ranks. Strong scaling keeps the global batch, weak scaling each rank's.
struct Scaling {
  std::vector<Measurement> strong, weak;
};

// Throughput per rank, against that of the series' first.
double efficiency(const std::vector<Measurement>& series, const Measurement& point);

std::string to_text(const Measurement& point);
std::string to_text(const Scaling& scaling);

std::string to_json_text(const Measurement& point);
std::string to_json_text(const Scaling& scaling);
Measurement measurement_from(const std::string& json_text);

std::string to_svg(const Scaling& scaling);

}  // namespace lockstep

// Measurements as text, JSON and a plot.
#pragma once

#include <array>
#include <string>
#include <utility>
#include <vector>

#include "runtime/scaling/measurement.hpp"

namespace lockstep {

// Each by ascending ranks. Strong scaling keeps the global batch, weak scaling each rank's.
struct Scaling {
  std::vector<Measurement> strong, weak;
};

// The sweeps over sizes, by name.
inline constexpr std::array kSweeps{std::pair{"all-reduce", &Measurement::all_reduce},
                                    std::pair{"reduce-scatter", &Measurement::reduce_scatter},
                                    std::pair{"all-gather", &Measurement::all_gather}};

// What was measured, and on what: a line each.
std::array<std::string, 2> caption_of(const Measurement& point);

// Throughput per rank, against that of the series' first. A single point has only its own step without the link to
// compare with.
double efficiency(const std::vector<Measurement>& series, const Measurement& point);

std::string to_text(const Measurement& point);
std::string to_text(const Scaling& scaling);

std::string to_json_text(const Measurement& point);
std::string to_json_text(const Scaling& scaling);
Measurement measurement_from(const std::string& json_text);

std::string to_svg(const Scaling& scaling);

}  // namespace lockstep

#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/results/chart.hpp"
#include "runtime/results/scores.hpp"

namespace lockstep {

using Curves = std::map<std::string, std::vector<Series::Point>>;  // each metric against the step

// What report.html shows of a run.
struct Report {
  std::string title, summary, job_text;
  std::vector<std::string> classes;
  Curves curves;
  Scores train, valid;  // either may have no rows

  // One page that needs no other file and no script.
  std::string html() const;
};

}  // namespace lockstep

#pragma once

#include <string>
#include <vector>

#include "runtime/results/curves.hpp"
#include "runtime/results/features.hpp"
#include "runtime/results/head_section.hpp"

namespace lockstep {

// What report.html shows of a run. Any part may be empty.
struct Report {
  std::string title{}, summary{}, job_text{};
  Curves curves{};
  std::string watched_metric{};   // which says what validation was the best
  bool has_best_weights = false;  // whether the scores come from that one, and not from the last
  std::vector<HeadScores> heads{};
  std::string held_name = "validation";  // of the rows in each head's `held`
  FeatureRanking ranking{};
  std::string ranking_note{};  // says why there is none
  std::vector<InputSample> inputs{};

  // One page that needs no other file and no script.
  std::string html() const;
};

}  // namespace lockstep

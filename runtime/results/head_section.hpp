#pragma once

#include <string>
#include <vector>

#include "runtime/results/scores.hpp"

namespace lockstep {

// Enough to tell apart by colour.
constexpr size_t kMostClassesShown = 10;

struct HeadScores {
  std::string name{};                  // empty in the short form
  std::vector<std::string> classes{};  // empty if they have only numbers
  Scores train{}, held{};              // either may have no rows

  std::string class_name(size_t index) const;
};

// The report's charts and tables for one head. `held_name` is a word such as validation.
std::string head_figures(const HeadScores& head, const std::string& held_name);

}  // namespace lockstep

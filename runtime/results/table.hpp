#pragma once

#include <string>
#include <vector>

namespace lockstep {

// Cells of plain text, for a terminal or a page.
struct Table {
  std::vector<std::vector<std::string>> rows{};  // the header first
  size_t label_columns = 1;                      // these are set flush left, the others flush right
  // For a page: the share of each cell that a bar fills, by the same indices. Rows may be short, or missing.
  std::vector<std::vector<double>> bars{};

  std::string text() const;
  // A <figure>, or nothing if there is only the header.
  std::string html(const std::string& title, const std::string& note = "") const;
};

}  // namespace lockstep

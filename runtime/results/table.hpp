#pragma once

#include <string>
#include <vector>

namespace lockstep {

// Cells of plain text, for a terminal or a page.
struct Table {
  enum class Fill { bar, shade };

  std::vector<std::vector<std::string>> rows{};  // the header first
  size_t label_columns = 1;                      // these are set flush left, the others flush right
  // For a page: how much each cell is filled, from 0 to 1, by the same indices. Rows may be short, or missing.
  std::vector<std::vector<double>> shares{};
  Fill fill = Fill::bar;

  std::string text() const;
  // A <figure>, or nothing if there is only the header.
  std::string html(const std::string& title, const std::string& note = "") const;
};

}  // namespace lockstep

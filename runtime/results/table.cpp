#include "runtime/results/table.hpp"

#include <fmt/format.h>

#include <algorithm>

#include "runtime/formats/words/names.hpp"
#include "runtime/results/charts/chart.hpp"

namespace lockstep {

std::string Table::text() const {
  std::vector<size_t> widths;
  for (const auto& row : rows) {
    widths.resize(std::max(widths.size(), row.size()));
    for (size_t col = 0; col < row.size(); ++col) widths[col] = std::max(widths[col], as_utf8(row[col]).size());
  }
  std::string lines;
  for (const auto& row : rows) {
    std::string line;
    for (size_t col = 0; col < row.size(); ++col) {
      const std::string cell = as_utf8(row[col]);
      line +=
          col < label_columns ? fmt::format("{:<{}}  ", cell, widths[col]) : fmt::format("{:>{}}  ", cell, widths[col]);
    }
    lines += line.substr(0, line.find_last_not_of(' ') + 1) + "\n";
  }
  return lines;
}

std::string Table::html(const std::string& title, const std::string& note) const {
  if (rows.size() < 2) return "";
  std::string cells;
  for (size_t row = 0; row < rows.size(); ++row) {
    cells += "<tr>";
    for (size_t col = 0; col < rows[row].size(); ++col) {
      const double share = row < shares.size() && col < shares[row].size() ? shares[row][col] : 0;
      const std::string filling =
          fmt::format(R"( class="{}" style="--share: {:.1f}%")", fill == Fill::bar ? "bar" : "shade", 100 * share);
      cells += fmt::format("<{}{}>{}", row == 0 ? "th" : "td",
                           col < label_columns ? R"( class="label")"
                           : share > 0         ? filling
                                               : "",
                           html_escaped(rows[row][col]));
    }
  }
  return fmt::format("<figure{}><h3>{}</h3><div><table>{}</table></div><figcaption>{}</figcaption></figure>\n",
                     rows[0].size() > 6 ? " class=\"wide\"" : "", html_escaped(title), cells, html_escaped(note));
}

}  // namespace lockstep

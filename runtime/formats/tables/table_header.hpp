// Tells a table's header from its titles and its data.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/formats/tables/table_layout.hpp"

namespace lockstep {

using Row = std::vector<std::string>;
using Sample = std::vector<Row>;  // a table's first rows

// Without empty cells at the end.
size_t used_width(const Row& row);

// `numeric` tells for each column whether it holds numbers. A gap is no word.
bool has_word_over_numbers(const Row& row, const std::vector<bool>& numeric);

struct Header {
  size_t row = 0;
  bool lacks_first_name = false;  // as R writes it above row names
  bool is_guess = false;          // from numbers that look like names
};

// A row that has some of the `expected` names is the header. Refuses a first row that may be either names or data.
std::optional<Header> find_header(const std::string& file, const Sample& rows, const std::vector<bool>& numeric,
                                  const Dialect& dialect, const std::vector<std::string>& expected);

}  // namespace lockstep

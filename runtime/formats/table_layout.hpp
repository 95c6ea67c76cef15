// How a table is written, as its first rows show.
#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace lockstep {

constexpr size_t kMostColumns = 20'000;

// What a file leaves open. By default each is found out, and a file that could mean either is refused.
struct Dialect {
  std::optional<bool> header{};
  char delimiter = 0, decimal = 0;
};

struct TableLayout {
  char delimiter = 0, decimal = 0;
  size_t title_rows = 0;
  bool has_header = false;
  std::vector<std::string> names;  // without a header: 0, 1, 2 and so on
  std::vector<bool> holds_numbers;

  // A row that has some of the `expected` names is the header.
  static TableLayout of(const std::filesystem::path& path, const Dialect& dialect,
                        const std::vector<std::string>& expected);
};

}  // namespace lockstep

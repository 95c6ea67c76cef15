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
  // What the reader knows of the file's use.
  bool counts_empty_rows = false;   // as it must, where rows are paired with outputs or with another file's rows
  bool has_format_1_rules = false;  // for a run of that format
  bool guesses_header = false;      // whether a first row that may be names or data is taken as names, and not refused
  std::vector<std::string> features{};  // as the training table's header names them
};

struct TableLayout {
  char delimiter = 0, decimal = 0;
  size_t title_rows = 0;
  bool has_header = false;
  bool has_guessed_header = false;  // from numbers that look like names
  bool has_format_1_rules = false;
  std::vector<std::string> names;   // without a header: 0, 1, 2 and so on
  std::vector<bool> holds_numbers;  // mostly
  std::vector<bool> holds_dates;    // mostly
  std::vector<bool> holds_words;    // and no numbers or dates

  // A row that has some of the `expected` names is the header.
  static TableLayout of(const std::filesystem::path& path, const Dialect& dialect,
                        const std::vector<std::string>& expected);
};

}  // namespace lockstep

// Random tables, cut into runs of any size and read by any number of threads.
#include <fmt/format.h>

#include <algorithm>
#include <random>

#include "runtime/data/tables/table_file.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::test {
namespace {

struct Cutting {
  size_t run_bytes;
  int threads;
};
constexpr std::array<Cutting, 4> kCuttings{{{kRunBytes, 1}, {7, 3}, {300, 2}, {9000, 5}}};

struct Loaded {
  std::vector<double> inputs{}, weights{};
  Names labels{}, notes{};
  std::string refusal{};

  bool operator==(const Loaded&) const = default;
};

std::vector<double> exact_values(const Column& column) {
  std::vector<double> values(element_count(column.format().shape));
  column.read_exact(0, column.examples(), values.data());
  return values;
}

// The columns are x, note, time, label and weight.
Loaded load(const std::filesystem::path& file, const Dialect& dialect, Missing::Action action, Cutting cutting) {
  Loaded loaded;
  loaded.refusal = refusal_of([&] {
    HostStore store;
    TableReader table(file, dialect, {"label"}, cutting.run_bytes);
    const TablePart part{RoleColumns{{{0, 2}, {3}, {4}}}};
    const Piece piece = load_table(table, {part}, {{action, -1}}, store, cutting.threads)[0];
    loaded = {exact_values(*piece.set.input), exact_values(*piece.set.weight), {}, piece.notes};
    for (const double code : exact_values(*piece.set.target))
      loaded.labels.push_back(piece.labels.at(static_cast<size_t>(code)));
  });
  return loaded;
}

// Writes rows in one of the forms that people save, and remembers what they mean.
class RandomTable {
 public:
  explicit RandomTable(unsigned seed) : random_(seed), newline_(one_of({"\n", "\r\n", "\r"})) {
    dialect.delimiter = ",;\t| "[seed % 5];
    dialect.decimal = dialect.delimiter == ';' ? ',' : '.';
    text = one_of({"", "\xEF\xBB\xBF"});
    write({"x", "note", "time", "label", "weight"});
  }

  // Returns the row's place in messages. A row with an `x` of its own is left out of `meant`.
  std::string add_row(const std::optional<std::string>& x = {}) {
    if (random_() % 20 == 0) text += one_of({"", "  ", "\"\""}) + newline_;
    const double value = static_cast<int>(random_() % 4001) / 8.0 - 250;
    const double time = 1.7e9 + static_cast<double>(random_() % 1000) / 4;
    const std::string label = rows_ > 400 && random_() % 9 == 0
                                  ? fmt::format("late{}", random_() % 30)
                                  : one_of({"sig", "bkg", "5\"", "a,;|\t b", "two" + newline_ + "\"lines\""});
    // Some notes look like rows, to a reader that starts within them.
    const std::string note =
        one_of({"-", "it's", "6\"x\"", "\"", newline_ + joined({"1", "a", "2", "b", "3"}) + newline_});
    const std::string place = fmt::format("line {} (row {})", 1 + std::ranges::count(text, newline_.back()), ++rows_);
    write({x.value_or(spelled(value)), note, spelled(time), label, "2"});
    if (x) return place;
    meant.inputs.insert(meant.inputs.end(), {value, time});
    meant.weights.push_back(2);
    meant.labels.push_back(label);
    return place;
  }

  void add_rows(unsigned least, unsigned most) {
    for (auto count = least + random_() % (most - least + 1); count > 0; --count) add_row();
  }

  std::filesystem::path save(const Scratch& folder) {
    const std::string content = random_() % 2 == 0 ? text : text.substr(0, text.size() - newline_.size());
    return random_() % 3 == 0 ? folder.write_gzipped("t.csv.gz", content) : folder.write("t.csv", content);
  }

  Dialect dialect;
  std::string text;
  Loaded meant{.refusal = "accepted"};

 private:
  std::string one_of(const Names& choices) { return choices[random_() % choices.size()]; }
  std::string joined(const Names& cells) const {
    return fmt::to_string(fmt::join(cells, std::string(1, dialect.delimiter)));
  }

  std::string spelled(double value) {
    std::string cell = random_() % 8 == 0 ? fmt::format("{:+.15e}", value) : fmt::format("{}", value);
    std::ranges::replace(cell, '.', dialect.decimal);
    return cell;
  }

  void write(Names cells) {
    for (std::string& cell : cells) {
      if (cell.empty() || cell[0] == '"' || cell.find_first_of(" \r\n") != std::string::npos || random_() % 8 == 0) {
        std::string quoted = "\"";
        for (const char letter : cell) quoted.append(letter == '"' ? 2 : 1, letter);
        cell = quoted + '"';
      }
      if (random_() % 16 == 0) cell.insert(0, "  ");
    }
    text += joined(cells) + newline_;
  }

  std::mt19937 random_;
  std::string newline_;
  int rows_ = 0;
};

TEST(Table, ReadsWhatWasWrittenHoweverItIsCut) {
  const Scratch folder;
  for (unsigned seed = 0; seed < 15; ++seed) {
    RandomTable table(seed);
    table.add_rows(250, 600);
    const std::string first_gap = table.add_row("");
    for (int i = 0; i < 3; ++i) {
      table.add_rows(0, 50);
      table.add_row("n/a");
    }
    const auto file = table.save(folder);
    table.meant.notes = {
        fmt::format("{}, {}, column 'x': the cell is empty; dropped 4 such row(s) in all", file.string(), first_gap)};
    for (const Cutting cutting : kCuttings) {
      SCOPED_TRACE(fmt::format("seed {}, runs of {} bytes", seed, cutting.run_bytes));
      const Loaded loaded = load(file, table.dialect, Missing::Action::drop, cutting);
      ASSERT_EQ(loaded.refusal, "accepted");
      EXPECT_EQ(loaded.notes, table.meant.notes);
      EXPECT_TRUE(loaded == table.meant);
    }
  }
}

TEST(Table, TheFirstFaultIsNamedHoweverItIsCut) {
  const Scratch folder;
  for (unsigned seed = 0; seed < 10; ++seed) {
    RandomTable table(seed);
    table.add_rows(210, 300);
    const std::string place = table.add_row("first");
    table.add_rows(0, 20);
    table.add_row("second");
    table.text += fmt::format("1{}\"open  ", table.text.back());
    const auto file = table.save(folder);
    for (const Cutting cutting : kCuttings) {
      EXPECT_TRUE(contains(load(file, table.dialect, Missing::Action::error, cutting).refusal,
                           place + ", column 'x': 'first' is not a number"));
    }
  }
}

TEST(Table, ADamagedOneGivesTheSameOutcomeHoweverItIsCut) {
  const Scratch folder;
  std::mt19937 random(0);
  int refused = 0;
  for (unsigned seed = 0; seed < 30; ++seed) {
    RandomTable table(seed);
    table.add_rows(260, 300);
    for (int i = 0; i < 2; ++i) table.text[table.text.size() - 1 - random() % 2000] = "\"\"\"\n\r,; 7x"[random() % 10];
    const auto file = table.save(folder);
    const auto action = seed % 2 == 0 ? Missing::Action::drop : Missing::Action::fill;
    const Loaded whole = load(file, table.dialect, action, kCuttings[0]);
    refused += whole.refusal == "accepted" ? 0 : 1;
    for (const Cutting cutting : std::span(kCuttings).subspan(1))
      EXPECT_TRUE(load(file, table.dialect, action, cutting) == whole) << "seed " << seed << ": " << whole.refusal;
  }
  EXPECT_GT(refused, 3);
  EXPECT_LT(refused, 27);
}

TEST(Table, WhatEndsTheReadingComesAfterTheRowsBeforeIt) {
  const Scratch folder;
  const auto refusal = [](const std::filesystem::path& file) {
    return load(file, {}, Missing::Action::error, {kRunBytes, 3}).refusal;
  };
  std::string rows = "x,note,time,label,weight\n";
  for (int i = 0; i < 1500; ++i) rows += fmt::format("{0},{0:x>1000},2,sig,1\n", i);
  const std::string bad_row = "?,a,2,sig,1\n";
  const std::string endless(size_t{5} << 20U, 'x');
  EXPECT_TRUE(contains(refusal(folder.write("t.csv", rows + "\"1\n")), "line 1502 (row 1501): it has 1 cells"));
  EXPECT_TRUE(contains(refusal(folder.write("t.csv", rows + endless)), "line 1502: the row is past the limit"));
  EXPECT_TRUE(contains(refusal(folder.write("t.csv", rows + bad_row + endless)), "line 1502 (row 1501)"));
  for (const std::string& middle : {std::string(), bad_row}) {
    const auto file = folder.write_gzipped("t.csv.gz", rows + middle + std::string(200'000, '\n'));
    std::filesystem::resize_file(file, std::filesystem::file_size(file) - 10);
    EXPECT_TRUE(contains(refusal(file), middle.empty() ? "truncated" : "line 1502 (row 1501)"));
  }
}

}  // namespace
}  // namespace lockstep::test

// What a column holds, from all of its rows.
#pragma once

#include <cmath>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "launch/job/starter/wording.hpp"
#include "runtime/data/labels/spellings.hpp"
#include "runtime/formats/arrays/array.hpp"
#include "runtime/formats/tables/table_reader.hpp"

namespace lockstep {

struct Profile {
  enum class Kind { empty, numbers, dates, text };

  std::string name;  // as a job spells it
  Wording wording;
  int64_t rows = 0, numbers = 0, dates = 0, words = 0;  // all other cells are gaps
  double least = INFINITY, greatest = -INFINITY, sum = 0, absolute_sum = 0;
  bool are_whole = true;
  bool rises = true;  // whether each number is above the one before it
  // How often each value comes, until there are too many. A long double holds any 64-bit code.
  std::map<long double, int64_t> number_counts;
  Counts word_counts;
  int64_t counted_numbers = 0;
  bool has_uncounted = false;

  // `own_name` is without a group or records, and empty for a column that goes by its number.
  Profile(std::string full_name, std::string_view own_name) : name(std::move(full_name)), wording(own_name) {}

  // What is not finite is a gap.
  void add_number(long double number);
  // `number` is NaN if the cell holds none.
  void add_cell(std::string_view cell, double number);

  // A few words among many numbers are taken to mark gaps.
  Kind kind() const;
  int64_t filled() const { return numbers + dates + words; }
  // The count of different ones; that of all, if there are too many to tell.
  int64_t values() const;
  // Whether each comes twice on average, and there are at most so many.
  bool has_few_values(int64_t most) const { return values() <= most && 2 * values() <= filled(); }
  // Those that were counted, in order.
  Names spelled_numbers() const;
};
using Profiles = std::vector<Profile>;

// Reads the rest of the table.
Profiles profiles_of(TableReader& table);
// Of an array with one value per example.
Profile profile_of(const Array& array, std::string name, std::string_view own_name);

}  // namespace lockstep

// Tells features from the columns that a model cannot learn from, or must not.
#include <fmt/format.h>

#include <algorithm>
#include <cctype>
#include <map>
#include <numeric>
#include <ranges>

#include "kernels/system/warnings.hpp"
#include "launch/job/starter/roles.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

using Kind = Profile::Kind;

constexpr int64_t kFewValues = 100, kMostValues = 1000;
constexpr std::string_view kDigits = "0123456789";

bool is_letter(unsigned char letter) { return std::isalpha(letter) != 0; }

enum class Verdict {
  feature,
  category,
  id,
  copy_of_target,
  process,
  empty,
  constant,
  free_text,
  text,
  dressed_numbers,
  unclear_dates
};

const char* reason_for(Verdict verdict) {
  switch (verdict) {
    case Verdict::id: return "as row numbers or ids";
    case Verdict::copy_of_target: return "as the target in another form";
    case Verdict::process: return "as the simulated process, which gives the class away";
    case Verdict::empty: return "for being empty";
    case Verdict::constant: return "as text that never changes";
    case Verdict::free_text: return "as text with too many values";
    case Verdict::dressed_numbers: return "until their numbers are saved without units or thousands separators";
    case Verdict::unclear_dates:
      return "until their dates are saved as 2024-03-01, which shows the order of day and month";
    default: return "as text beside arrays";
  }
}

bool is_named_as_counter(const Wording& wording) {
  constexpr std::string_view kWords =
      "no nr num number key code index idx row record case obs subject patient serial entry sample";
  constexpr std::string_view kNoIds = "paid unpaid bid acid lipid fluid liquid solid valid invalid grid aid";
  return wording.ends_with(kWords) || (wording.joined.ends_with("id") && !wording.ends_with(kNoIds));
}

// Whether whole numbers lie so close that measurements would repeat, and yet none does.
bool is_serial(const Profile& column) {
  constexpr int64_t kFewestRows = 5;
  constexpr double kExpectedRepeats = 10;
  const bool are_different = column.rises || column.counted_numbers == std::ssize(column.number_counts);
  if (column.numbers < kFewestRows || !are_different) return false;
  const double range = column.greatest - column.least + 1;
  if (range == static_cast<double>(column.numbers)) return true;
  const auto count = static_cast<double>(column.rises ? column.numbers : column.counted_numbers);
  if (count * count < 2 * kExpectedRepeats * range) return false;
  int64_t step = 0;  // a wider one makes a grid of settings
  for (const auto& [number, times] : column.number_counts)
    step = std::gcd(step, static_cast<int64_t>(number - column.least));
  return step == 1;
}

// Such as label_name or is_signal beside label.
bool is_copy_of(const Wording& target, const Wording& wording) {
  constexpr std::string_view kOnlyTargets = "label labels target targets issignal";
  if (target.is(kOnlyTargets) && wording.is(kOnlyTargets)) return true;
  return !target.words.empty() && wording.words.size() == target.words.size() + 1 &&
         wording.joined.starts_with(target.joined) &&
         wording.ends_with("name names text str string code id idx index num encoded");
}

// Such as $5, 1,234.5 or 12 kg.
bool is_dressed_number(std::string_view text) {
  constexpr size_t kLongestSign = 4, kLongestUnit = 6;
  const size_t first = text.find_first_of(kDigits);
  if (first > kLongestSign || std::ranges::any_of(text.substr(0, first), is_letter)) return false;
  const std::string_view number = text.substr(first, text.find_last_of(kDigits) + 1 - first);
  return number.find_first_not_of("0123456789.,' \u00A0\u202F") == std::string_view::npos &&
         text.size() - first - number.size() <= kLongestUnit;
}

// Such as 01/02/2024, perhaps with a time.
bool is_unclear_date(std::string_view text) {
  const std::string_view day = text.substr(0, text.find(' '));
  return day.size() <= 10 && day.find_first_not_of("0123456789/-") == std::string_view::npos &&
         std::ranges::count(day, '/') + std::ranges::count(day, '-') == 2;
}

Verdict verdict_of_many_words(const Profile& column) {
  const auto words = std::views::keys(column.word_counts);
  if (std::ranges::all_of(words, is_unclear_date)) return Verdict::unclear_dates;
  return std::ranges::all_of(words, is_dressed_number) ? Verdict::dressed_numbers : Verdict::free_text;
}

// `is_needed` where the table has no better features.
Verdict verdict_of(const Profile& column, const Draft& draft, bool is_needed) {
  const Kind kind = column.kind();
  if (kind == Kind::empty) return Verdict::empty;
  if (draft.target && is_copy_of(draft.target->wording, column.wording)) return Verdict::copy_of_target;
  if (draft.source.weight && kind == Kind::text &&
      column.wording.is("process processname sample samplename dataset datasetname"))
    return Verdict::process;
  if (!is_needed && identifies_rows(column)) return Verdict::id;
  const bool has_gaps = column.filled() < column.rows;
  // With a single value, all that a column tells is where it has gaps.
  if (column.values() == 1 && has_gaps && kind != Kind::dates) return Verdict::category;
  if (kind != Kind::text) return Verdict::feature;
  if (column.values() == 1) return Verdict::constant;
  return column.has_few_values(is_needed ? kMostValues : kFewValues) ? Verdict::category
                                                                     : verdict_of_many_words(column);
}

}  // namespace

bool is_named_as_id(const Wording& wording) {
  return wording.ends_with("id ids uid uuid guid identifier") || wording.starts_with("id unnamed") ||
         wording.is(
             "index idx level0 row rowid rowname rownames rownum rownumber entry event evt eventid eventno eventnum "
             "eventnumber run runno runnumber lumiblock luminosityblock dsid channelnumber mcchannelnumber "
             "samplenumber");
}

bool is_named_as_time(const Wording& wording) {
  return wording.has("year years yr month week day days date hour time timestamp age period t");
}

bool identifies_rows(const Profile& column) {
  const Kind kind = column.kind();
  const Wording& wording = column.wording;
  if (kind == Kind::text) return is_named_as_id(wording) && !wording.is("event");
  if (kind != Kind::numbers || !column.are_whole) return false;
  // In a table of survival times, `event` is a flag.
  if (is_named_as_id(wording)) return !wording.is("event") || column.values() > 2;
  const bool are_mostly_different =
      column.numbers >= 10 && 10 * std::ssize(column.number_counts) >= 9 * column.counted_numbers;
  return (is_named_as_counter(wording) && are_mostly_different) || (is_serial(column) && !is_named_as_time(wording));
}

void warn_of_odd_cells(const Profile& column) {
  constexpr int64_t kCommon = 5;
  const bool is_text = column.kind() == Kind::text;
  Names odd;
  for (const auto& [word, count] : column.word_counts) {
    if (is_text ? count == 1 : !is_gap_among_numbers(word)) odd.push_back(word);
  }
  if (odd.empty()) return;
  if (!is_text) {
    warn(fmt::format("{} has cells that will count as gaps, unless they are mended: {}", shown(column.name),
                     listed(odd)));
  } else if (odd.size() == 1 && column.filled() >= kCommon * column.values()) {
    warn(fmt::format("{} has {} only once; mend it if it is misspelt", shown(column.name), shown(odd[0])));
  }
}

void take_non_features(Profiles& columns, Draft& draft, bool are_beside_arrays) {
  const auto is_useful = [&](const Profile& column) { return verdict_of(column, draft, false) <= Verdict::category; };
  const bool are_needed = !are_beside_arrays && std::ranges::none_of(columns, is_useful);
  std::map<Verdict, Names> left_out;
  Names dates;
  Profiles features;
  for (Profile& column : columns) {
    Verdict verdict = verdict_of(column, draft, are_needed);
    if (are_beside_arrays && verdict == Verdict::category)
      verdict = column.kind() == Kind::text ? Verdict::text : Verdict::feature;
    if (verdict > Verdict::category) {
      left_out[verdict].push_back(column.name);
      draft.source.ignore.push_back(column.name);
      continue;
    }
    warn_of_odd_cells(column);
    if (verdict == Verdict::category) draft.categories.push_back(column.name);
    if (column.kind() == Kind::dates) dates.push_back(column.name);
    features.push_back(std::move(column));
  }
  columns = std::move(features);
  for (const auto& [verdict, names] : left_out) {
    draft.guesses.push_back(fmt::format("Left out, {}: {}.", reason_for(verdict), listed(names)));
    if (verdict >= Verdict::dressed_numbers) warn(fmt::format("left out, {}: {}", reason_for(verdict), listed(names)));
  }
  if (!draft.categories.empty())
    draft.guesses.push_back(
        fmt::format("Categories, with an input for each of their values: {}.", listed(draft.categories)));
  if (!dates.empty()) draft.guesses.push_back(fmt::format("Dates, as seconds since 1970: {}.", listed(dates)));
}

}  // namespace lockstep

#include "runtime/data/tables/row_parser.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "kernels/core/error.hpp"
#include "runtime/data/labels/keys.hpp"
#include "runtime/data/labels/spellings.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

std::string with_decimal_point(std::string_view number) {
  std::string text(number);
  std::ranges::replace(text, ',', '.');
  return text;
}

// With full-width digits, say, or a typographer's minus.
bool is_typeset_number(std::string_view cell) {
  constexpr std::string_view kMinus = "\u2212";
  if (std::ranges::all_of(cell, [](unsigned char byte) { return byte < 0x80U; })) return false;
  return is_number(plain_form(std::string(cell.substr(cell.starts_with(kMinus) ? kMinus.size() : 0))));
}

}  // namespace

using Action = Missing::Action;

RowParser::RowParser(const TableReader& table, const RoleColumns& roles, CellRules rules)
    : rules_(std::move(rules)),
      has_format_1_rules_(table.layout().has_format_1_rules),
      coded_(rules_.categories),
      keys_(roles[kFold]),
      inputs_(roles[kInput].size()) {
  for (const auto& role : std::span(roles).first(kModelRoles))
    columns_.insert(columns_.end(), role.begin(), role.end());
  const auto& targets = roles[kTarget];
  if (targets.size() == 1 && (!rules_.classes.empty() || !table.layout().holds_numbers[targets[0]]))
    coded_.push_back(inputs_);
  for (const size_t place : coded_)
    coded_names_.push_back(fmt::format("{} ({})", table.name(), table.column_name(columns_[place])));
}

Tally RowParser::new_tally() const {
  Tally tally;
  for (const std::string& name : coded_names_) tally.codes.emplace_back(name);
  return tally;
}

std::span<double> RowParser::parse(TableReader& table, Tally& tally, std::vector<double>& storage) const {
  size_t size = 0;
  while (table.next()) {
    if (storage.size() < size + width()) storage.resize(size + width());
    if (read_row(table, tally, &storage[size])) size += width();
  }
  return std::span(storage).first(size);
}

Names RowParser::notes(const Tally& tally) const {
  if (tally.faults == 0) return {};
  const Missing& missing = rules_.missing;
  if (missing.action == Action::drop)
    return {fmt::format("{}; dropped {} such row(s) in all", tally.first_fault, tally.faults)};
  return {fmt::format("{}; filled {} such cell(s) with {} in all", tally.first_fault, tally.faults,
                      missing.action == Action::mean ? "the training mean" : fmt::to_string(missing.fill))};
}

bool RowParser::read_row(const TableReader& table, Tally& tally, double* row) const {
  const std::span columns(columns_);
  bool is_whole = true;
  size_t start = 0;
  for (const size_t place : coded_) {
    row[place] = is_fault(table.text(columns[place]), place) ? NAN : 0;
    is_whole = table.numbers(columns.subspan(start, place - start), row + start) && is_whole && row[place] == 0;
    start = place + 1;
  }
  is_whole = table.numbers(columns.subspan(start), row + start) && is_whole;
  for (const size_t place : rules_.dates) row[place] = date_at(table, place);
  if (!is_whole && !mend_row(table, tally, row)) return false;
  for (size_t i = 0; i < coded_.size(); ++i) row[coded_[i]] = code_at(table, tally.codes[i], coded_[i]);
  for (const size_t column : keys_) tally.keys.push_back(key_of(table.text(column), table.layout().decimal));
  return true;
}

bool RowParser::mend_row(const TableReader& table, Tally& tally, double* row) const {
  for (size_t place = 0; place < width(); ++place) {
    if (!std::isnan(row[place])) continue;
    note_fault(table, tally, place);
    if (rules_.missing.action == Action::drop) return false;
    if (rules_.missing.action == Action::fill) row[place] = rules_.missing.fill;
  }
  return true;
}

// NaN for a gap. A plain number could count seconds, or days as in a spreadsheet.
double RowParser::date_at(const TableReader& table, size_t place) const {
  const std::string_view cell = table.text(columns_[place]);
  const double seconds = parse_date(cell);
  if (std::isnan(seconds) && !is_gap_among_numbers(cell)) {
    refuse("{}: {} is not a date such as 2024-03-01, as that feature is in training; save it so",
           table.place(columns_[place]), shown(cell));
  }
  return seconds;
}

// A category needs no filling: a gap is none of its values.
bool RowParser::is_fault(std::string_view label, size_t place) const {
  if (has_format_1_rules_ ? !label.empty() : !is_gap(label)) return false;
  const Action action = rules_.missing.action;
  if (place < inputs_) return action == Action::error || action == Action::drop;
  return action != Action::mean && std::ranges::count(rules_.classes, label) == 0;
}

int RowParser::code_at(const TableReader& table, LabelCodes& codes, size_t place) const {
  const size_t column = columns_[place];
  const std::string_view label = table.text(column);
  const size_t known = codes.labels().size();
  // The job spells its classes with decimal points.
  const bool has_comma = table.layout().decimal == ',' && !has_format_1_rules_ &&
                         label.find(',') != std::string_view::npos && !std::isnan(parse_number(label, ',')) &&
                         std::ranges::count(rules_.classes, label) == 0;
  const int code = has_comma ? codes.code_of(with_decimal_point(label)) : codes.code_of(label);
  if (codes.labels().size() > known && place >= inputs_ && rules_.classes.empty() &&
      !std::isnan(parse_number(label, table.layout().decimal))) {
    refuse("{}: {} is a number among labels of text; mend it, or list the classes in data.classes", table.place(column),
           shown(label));
  }
  return code;
}

void RowParser::note_fault(const TableReader& table, Tally& tally, size_t place) const {
  const size_t column = columns_[place];
  const std::string_view cell = table.text(column);
  const auto fault = [&] {
    if (cell.empty()) return table.place(column) + ": the cell is empty";
    return fmt::format("{}: {} {}", table.place(column), shown(cell), is_gap(cell) ? "marks a gap" : "is not a number");
  };
  // Such a cell is a number in another spelling, which must be neither filled nor dropped.
  if (cell.find_first_not_of("0123456789+-eE.,' \u00A0\u202F") == std::string_view::npos &&
      cell.find_first_of("0123456789") != std::string_view::npos &&
      cell.find_first_of(".,") != std::string_view::npos) {
    refuse("{} with a decimal {}, within float32's range; save it without thousands separators, or set data.decimal",
           fault(), table.layout().decimal == '.' ? "point" : "comma");
  }
  if (!has_format_1_rules_ && place < inputs_ && !std::isnan(parse_date(cell)))
    refuse("{}, but a date; save it as that feature is in the first rows of training", fault());
  if (!has_format_1_rules_ && is_typeset_number(cell)) refuse("{} in plain digits and signs; type it again", fault());
  const Action action = rules_.missing.action;
  const bool is_input = place < inputs_;
  const bool is_text =
      table.layout().holds_words[column] || (!table.layout().holds_numbers[column] && action == Action::error);
  if (is_input && is_text && !is_gap(cell))
    refuse("{}; add a column of text to `ignore`, or to data.categories before training", fault());
  if (action == Action::error || (action == Action::fill && !is_input))
    refuse("{}; mend it, or set data.missing to {}", fault(),
           is_input ? "mean, {fill: 0} or, except for predict, drop" : "drop");
  if (action == Action::mean && !is_input) return;  // the set drops that example, and counts it
  if (tally.faults++ == 0) tally.first_fault = fault();
}

}  // namespace lockstep

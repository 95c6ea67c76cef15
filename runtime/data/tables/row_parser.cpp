#include "runtime/data/tables/row_parser.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <iterator>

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

std::string fault_of(const TableReader& table, size_t column) {
  const std::string_view cell = table.text(column);
  if (cell.empty()) return table.place(column) + ": the cell is empty";
  return fmt::format("{}: {} {}", table.place(column), shown(cell), is_gap(cell) ? "marks a gap" : "is not a number");
}

// A number in another spelling must be neither filled nor left out.
void check_is_no_number(const TableReader& table, size_t column) {
  const std::string_view cell = table.text(column);
  if (cell.find_first_not_of("0123456789+-eE.,' \u00A0\u202F") == std::string_view::npos &&
      cell.find_first_of("0123456789") != std::string_view::npos &&
      cell.find_first_of(".,") != std::string_view::npos) {
    refuse("{} with a decimal {}, within float32's range; save it without thousands separators, or set data.decimal",
           fault_of(table, column), table.layout().decimal == '.' ? "point" : "comma");
  }
  if (!table.layout().has_format_1_rules && is_typeset_number(cell))
    refuse("{} in plain digits and signs; type it again", fault_of(table, column));
}

}  // namespace

using Action = Missing::Action;

RowParser::RowParser(const TableReader& table, const std::vector<TablePart>& parts, const RowRules& rules)
    : rules_(rules), has_format_1_rules_(table.layout().has_format_1_rules), selection_(rules.definitions.selection()) {
  for (const TablePart& part : parts) {
    for (const size_t place : part.categories) coded_.push_back(width() + place);
    for (const size_t place : part.dates) dates_.push_back(width() + place);
    const auto& targets = part.columns[kTarget];
    if (targets.size() == 1 &&
        (!part.classes.empty() || (!is_defined(targets[0]) && !table.layout().holds_numbers[targets[0]])))
      coded_.push_back(width() + part.columns[kInput].size());
    for (size_t role = 0; role < kModelRoles; ++role) {
      for (const size_t column : part.columns[role]) {
        uses_.push_back({role == kInput, &part.classes});
        if (std::ranges::binary_search(coded_, width()) || is_defined(column)) singular_.push_back(width());
        columns_.push_back(column);
      }
    }
    if (!part.columns[kFold].empty()) fold_ = part.columns[kFold][0];
  }
  for (const std::optional<size_t>& key : {rules.series, rules.time, fold_}) {
    if (key) keys_.push_back(*key);
  }
  for (const auto* columns : {&columns_, &keys_})
    std::ranges::copy_if(*columns, std::inserter(worked_out_, worked_out_.end()),
                         [&](size_t column) { return is_defined(column); });
  if (selection_) worked_out_.insert(*selection_);
  for (const size_t place : coded_)
    coded_names_.push_back(fmt::format("{} ({})", table.name(), column_name(table, columns_[place])));
}

std::string RowParser::column_name(const TableReader& table, size_t column) const {
  return is_defined(column) ? "column " + shown(rules_.definitions.name(column)) : table.column_name(column);
}

Tally RowParser::new_tally() const {
  Tally tally;
  for (const std::string& name : coded_names_) tally.codes.emplace_back(name);
  return tally;
}

std::span<double> RowParser::parse(TableReader& table, Tally& tally, std::vector<double>& storage) const {
  RowCalculator defined(rules_.definitions, worked_out_);
  const bool has_fates = selection_ || rules_.missing.action == Action::drop;
  size_t size = 0;
  while (table.next()) {
    if (storage.size() < size + width()) storage.resize(size + width());
    if (!defined.is_idle()) defined.run(table);
    const Fate fate = read_row({table, defined, tally, &storage[size]});
    if (has_fates) tally.fates.push_back(fate);
    if (fate == Fate::kept || (fate == Fate::unselected && rules_.keeps_unselected)) size += width();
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

// A time must be a number or a date.
void RowParser::read_keys(const Row& row) const {
  const char decimal = row.table.layout().decimal;
  for (const size_t column : keys_) {
    double& key = row.tally.keys.emplace_back();
    if (is_defined(column)) {
      key = row.defined[column];
    } else if (column != rules_.time) {
      key = key_of(row.table.text(column), decimal);
    } else if (key = parse_number(row.table.text(column), decimal); std::isnan(key)) {
      key = parse_date(row.table.text(column));
    }
  }
}

Fate RowParser::read_row(const Row& row) const {
  read_keys(row);
  const bool is_selected = !selection_ || is_true(row.defined[*selection_]);
  if (!is_selected) {
    if (const auto gap = row.defined.gap_behind(*selection_)) check_is_no_number(row.table, *gap);
    if (!rules_.keeps_unselected) return Fate::unselected;
  }
  const std::span keys = std::span(row.tally.keys).last(keys_.size());
  for (size_t i = 0; i < keys.size() && is_selected; ++i) {
    if (!std::isnan(keys[i])) continue;
    if (rules_.missing.action != Action::drop)
      refuse("{}; mend it, since {}", describe_fault(row, keys_[i]),
             keys_[i] == rules_.time ? "each row needs a number or a date such as 2024-03-01 as its time"
                                     : "each row needs its fold and its series");
    if (row.tally.faults++ == 0) row.tally.first_fault = describe_fault(row, keys_[i]);
    return Fate::dropped;
  }
  const bool may_keep_gaps = !is_selected && rules_.missing.action == Action::error;
  if (!read_values(row) && !may_keep_gaps && !mend_row(row)) return Fate::dropped;
  for (size_t i = 0; i < coded_.size(); ++i) row.values[coded_[i]] = code_at(row, row.tally.codes[i], coded_[i]);
  return is_selected ? Fate::kept : Fate::unselected;
}

bool RowParser::read_values(const Row& row) const {
  const std::span columns(columns_);
  bool is_whole = true;
  size_t start = 0;
  for (const size_t place : singular_) {
    const size_t column = columns[place];
    double& value = row.values[place];
    if (is_defined(column)) {
      value = std::abs(row.defined[column]) <= FLT_MAX ? row.defined[column] : NAN;
    } else {
      value = is_fault(row.table.text(column), place) ? NAN : 0;
    }
    is_whole =
        row.table.numbers(columns.subspan(start, place - start), row.values + start) && is_whole && !std::isnan(value);
    start = place + 1;
  }
  is_whole = row.table.numbers(columns.subspan(start), row.values + start) && is_whole;
  for (const size_t place : dates_) row.values[place] = date_at(row.table, place);
  return is_whole;
}

bool RowParser::mend_row(const Row& row) const {
  for (size_t place = 0; place < width(); ++place) {
    if (!std::isnan(row.values[place])) continue;
    note_fault(row, columns_[place], uses_[place].is_input);
    if (rules_.missing.action == Action::drop) return false;
    if (rules_.missing.action == Action::fill) row.values[place] = rules_.missing.fill;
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
  if (uses_[place].is_input) return action == Action::error || action == Action::drop;
  return action != Action::mean && std::ranges::count(*uses_[place].classes, label) == 0;
}

int RowParser::code_at(const Row& row, LabelCodes& codes, size_t place) const {
  const size_t column = columns_[place];
  if (is_defined(column))  // adding 0 turns -0 into 0
    return codes.code_of(std::isnan(row.defined[column]) ? "" : fmt::to_string(row.defined[column] + 0));
  const TableReader& table = row.table;
  const Names& classes = *uses_[place].classes;
  const std::string_view label = table.text(column);
  const size_t known = codes.labels().size();
  // The job spells its classes with decimal points.
  const bool has_comma = table.layout().decimal == ',' && !has_format_1_rules_ &&
                         label.find(',') != std::string_view::npos && !std::isnan(parse_number(label, ',')) &&
                         std::ranges::count(classes, label) == 0;
  const int code = has_comma ? codes.code_of(with_decimal_point(label)) : codes.code_of(label);
  if (codes.labels().size() > known && !uses_[place].is_input && classes.empty() &&
      !std::isnan(parse_number(label, table.layout().decimal))) {
    refuse("{}: {} is a number among labels of text; mend it, or list the classes in data.classes", table.place(column),
           shown(label));
  }
  return code;
}

std::string RowParser::describe_fault(const Row& row, size_t column) const {
  if (!is_defined(column)) return fault_of(row.table, column);
  if (const auto gap = row.defined.gap_behind(column)) return fault_of(row.table, *gap);
  const Definition& definition = rules_.definitions.expression(column).definition();
  const size_t source = *rules_.definitions.with_sources({column}).begin();
  return fmt::format("{}: {} = {} gives no finite number",
                     is_defined(source) ? row.table.name() : row.table.place(source), definition.name,
                     definition.expression);
}

void RowParser::note_fault(const Row& row, size_t column, bool is_input) const {
  const auto fault = [&] { return describe_fault(row, column); };
  const Action action = rules_.missing.action;
  if (!is_defined(column)) {
    const TableLayout& layout = row.table.layout();
    const std::string_view cell = row.table.text(column);
    check_is_no_number(row.table, column);
    if (!has_format_1_rules_ && is_input && !std::isnan(parse_date(cell)))
      refuse("{}, but a date; save it as that feature is in the first rows of training", fault());
    const bool is_text = layout.holds_words[column] || (!layout.holds_numbers[column] && action == Action::error);
    if (is_input && is_text && !is_gap(cell))
      refuse("{}; add a column of text to `ignore`, or to data.categories before training", fault());
  } else if (const auto gap = row.defined.gap_behind(column)) {
    check_is_no_number(row.table, *gap);
  }
  if (action == Action::error || (action == Action::fill && !is_input))
    refuse("{}; mend it, or set data.missing to {}", fault(),
           is_input ? "mean, {fill: 0} or, except for predict, drop" : "drop");
  if (action == Action::mean && !is_input) return;  // the set drops that example, and counts it
  if (row.tally.faults++ == 0) row.tally.first_fault = fault();
}

}  // namespace lockstep

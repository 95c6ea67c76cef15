#include "runtime/data/row_parser.hpp"

#include <cmath>

#include "kernels/core/error.hpp"
#include "runtime/formats/names.hpp"

namespace lockstep {

RowParser::RowParser(const TableLayout& layout, const RoleColumns& roles, const Missing& missing, bool has_classes)
    : missing_(missing), has_classes_(has_classes), inputs_(roles[kInput].size()) {
  for (const auto& role : roles) columns_.insert(columns_.end(), role.begin(), role.end());
  const auto& targets = roles[kTarget];
  if (targets.size() == 1 && (has_classes || !layout.holds_numbers[targets[0]])) label_at_ = inputs_;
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
  const bool drops = missing_.action == Missing::Action::drop;
  return {fmt::format("{}; {} {} {} in all", tally.first_fault, drops ? "dropped" : "filled", tally.faults,
                      drops ? "such row(s)" : fmt::format("such cell(s) with {}", missing_.fill))};
}

bool RowParser::read_row(const TableReader& table, Tally& tally, double* row) const {
  const std::span columns(columns_);
  const bool has_label = label_at_ < width();
  bool is_whole = table.numbers(has_label ? columns.first(label_at_) : columns, row);
  if (has_label) {
    row[label_at_] = table.text(columns[label_at_]).empty() ? NAN : 0;
    is_whole = table.numbers(columns.subspan(label_at_ + 1), row + label_at_ + 1) && is_whole && row[label_at_] == 0;
  }
  for (size_t i = 0; !is_whole && i < width(); ++i) {
    if (!std::isnan(row[i])) continue;
    note_fault(table, tally, i);
    if (missing_.action == Missing::Action::drop) return false;
    row[i] = missing_.fill;
  }
  if (has_label) row[label_at_] = label_code(table, tally.codes);
  return true;
}

int RowParser::label_code(const TableReader& table, LabelCodes& codes) const {
  const size_t column = columns_[label_at_];
  const std::string_view label = table.text(column);
  const size_t known = codes.labels().size();
  const int code = codes.code_of(label, table.name());
  if (codes.labels().size() > known && !has_classes_ && !std::isnan(parse_number(label, table.layout().decimal))) {
    refuse("{}: {} is a number among labels of text; mend it, or list the classes in data.classes", table.place(column),
           shown(label));
  }
  return code;
}

void RowParser::note_fault(const TableReader& table, Tally& tally, size_t index) const {
  const size_t column = columns_[index];
  const std::string_view cell = table.text(column);
  const auto fault = [&] {
    return table.place(column) + (cell.empty() ? ": the cell is empty" : ": " + shown(cell) + " is not a number");
  };
  // Such a cell is a number in another spelling, which must be neither filled nor dropped.
  if (cell.find_first_not_of("0123456789+-eE.,' \u00A0\u202F") == std::string_view::npos &&
      cell.find_first_of("0123456789") != std::string_view::npos &&
      cell.find_first_of(".,") != std::string_view::npos) {
    refuse("{} with a decimal {}; save it without thousands separators, or set data.decimal", fault(),
           table.layout().decimal == '.' ? "point" : "comma");
  }
  const bool is_input = index < inputs_;
  if (is_input && !table.layout().holds_numbers[column] && missing_.action == Missing::Action::error)
    refuse("{}; add a column of text to `ignore`, or else set data.missing", fault());
  if (missing_.action == Missing::Action::error || (missing_.action == Missing::Action::fill && !is_input))
    refuse("{}; mend it, or set data.missing to {}", fault(),
           is_input ? "{fill: 0} or, except for predict, to drop" : "drop");
  if (tally.faults++ == 0) tally.first_fault = fault();
}

}  // namespace lockstep

#include "runtime/data/table_file.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>

#include "kernels/core/error.hpp"
#include "runtime/data/labels.hpp"
#include "runtime/data/views.hpp"
#include "runtime/formats/names.hpp"

namespace lockstep {
namespace {

// Rows are kept in blocks: a float64 origin for each column, then each value's distance from it in float32.
// So a column of times or positions far from 0 keeps the digits in which its values differ.
constexpr size_t kBlockRows = 256;
constexpr double kFarFromZero = 16;  // times the range of a block's values

size_t block_bytes(size_t width) { return width * (sizeof(double) + kBlockRows * sizeof(float)); }

void append_block(std::span<const double> rows, size_t width, const HostStore::Append& append) {
  std::vector<double> least(rows.begin(), rows.begin() + width);
  std::vector<double> greatest = least;
  for (size_t at = 0; at < rows.size(); at += width) {
    for (size_t i = 0; i < width; ++i) {
      least[i] = std::min(least[i], rows[at + i]);
      greatest[i] = std::max(greatest[i], rows[at + i]);
    }
  }
  std::vector<double> origins(width);
  for (size_t i = 0; i < width; ++i)
    origins[i] = std::abs(least[i]) > kFarFromZero * (greatest[i] - least[i]) ? least[i] : 0;
  std::vector<float> distances(kBlockRows * width);
  for (size_t at = 0; at < rows.size(); at += width) {
    for (size_t i = 0; i < width; ++i) distances[at + i] = static_cast<float>(rows[at + i] - origins[i]);
  }
  append(std::as_bytes(std::span(origins)));
  append(std::as_bytes(std::span(distances)));
}

class TableColumn : public ExactColumn {
 public:
  TableColumn(Format format, std::shared_ptr<const std::byte> blocks, size_t width, size_t start)
      : ExactColumn(std::move(format)), blocks_(std::move(blocks)), width_(width), start_(start) {}

  void read_exact(int64_t first, int64_t count, double* out) const override {
    const int taken = example_elements();
    for (int64_t row = first; row < first + count; ++row, out += taken) {
      const auto* origins = reinterpret_cast<const double*>(blocks_.get() + row / kBlockRows * block_bytes(width_));
      const float* distances = reinterpret_cast<const float*>(origins + width_) + row % kBlockRows * width_;
      for (int i = 0; i < taken; ++i) out[i] = origins[start_ + i] + distances[start_ + i];
    }
  }

  void prefetch(int64_t row) const override {
    const auto* origins = reinterpret_cast<const double*>(blocks_.get() + row / kBlockRows * block_bytes(width_));
    const float* distances = reinterpret_cast<const float*>(origins + width_) + row % kBlockRows * width_;
    prefetch_bytes(origins + start_, example_elements() * sizeof(double));
    prefetch_bytes(distances + start_, example_elements() * sizeof(float));
  }

 private:
  std::shared_ptr<const std::byte> blocks_;
  size_t width_, start_;
};

// Writes the blocks, then a summary, then the summary's size.
class Parser {
 public:
  Parser(TableReader& table, const RoleColumns& roles, const Missing& missing, bool has_classes)
      : table_(table), missing_(missing), has_classes_(has_classes), inputs_(roles[kInput].size()) {
    for (const auto& role : roles) columns_.insert(columns_.end(), role.begin(), role.end());
    const auto& targets = roles[kTarget];
    if (targets.size() == 1 && (has_classes || !table.layout().holds_numbers[targets[0]])) label_at_ = inputs_;
  }

  size_t width() const { return columns_.size(); }

  void run(const HostStore::Append& append) {
    std::vector<double> block(kBlockRows * width());
    size_t rows = 0;
    while (table_.next()) {
      if (!read_row(&block[rows % kBlockRows * width()])) continue;
      if (++rows % kBlockRows == 0) append_block(block, width(), append);
    }
    if (rows % kBlockRows > 0) append_block(std::span(block).first(rows % kBlockRows * width()), width(), append);
    Names notes;
    if (faults_ > 0) {
      const bool drops = missing_.action == Missing::Action::drop;
      notes.push_back(fmt::format("{}; {} {} {} in all", first_fault_, drops ? "dropped" : "filled", faults_,
                                  drops ? "such row(s)" : fmt::format("such cell(s) with {}", missing_.fill)));
    }
    if (rows == 0) refuse("{} has no rows of data{}", table_.name(), notes.empty() ? "" : " left: " + notes[0]);
    const auto summary = nlohmann::json::to_cbor({{"rows", rows}, {"labels", codes_.labels()}, {"notes", notes}});
    append(std::as_bytes(std::span(summary)));
    const std::array size{summary.size()};
    append(std::as_bytes(std::span(size)));
  }

 private:
  // False if the row is dropped.
  bool read_row(double* row) {
    for (size_t i = 0; i < width(); ++i) {
      row[i] = i != label_at_ ? table_.number(columns_[i]) : table_.text(columns_[i]).empty() ? NAN : 0;
      if (!std::isnan(row[i])) continue;
      note_fault(i);
      if (missing_.action == Missing::Action::drop) return false;
      row[i] = missing_.fill;
    }
    if (label_at_ < width()) row[label_at_] = label_code(columns_[label_at_]);
    return true;
  }

  int label_code(size_t column) {
    const size_t known = codes_.labels().size();
    const int code = codes_.code_of(table_.text(column), table_.name());
    if (codes_.labels().size() > known && !has_classes_ && !std::isnan(table_.number(column))) {
      refuse("{}: {} is a number among labels of text; mend it, or list the classes in data.classes",
             table_.place(column), shown(table_.text(column)));
    }
    return code;
  }

  void note_fault(size_t index) {
    const size_t column = columns_[index];
    const std::string_view cell = table_.text(column);
    const auto fault = [&] {
      return table_.place(column) + (cell.empty() ? ": the cell is empty" : ": " + shown(cell) + " is not a number");
    };
    // Such a cell is a number in another spelling, which must be neither filled nor dropped.
    if (cell.find_first_not_of("0123456789+-eE.,' \u00A0\u202F") == std::string_view::npos &&
        cell.find_first_of("0123456789") != std::string_view::npos &&
        cell.find_first_of(".,") != std::string_view::npos) {
      refuse("{} with a decimal {}; save it without thousands separators, or set data.decimal", fault(),
             table_.layout().decimal == '.' ? "point" : "comma");
    }
    const bool is_input = index < inputs_;
    if (is_input && !table_.layout().holds_numbers[column] && missing_.action == Missing::Action::error)
      refuse("{}; add a column of text to `ignore`, or else set data.missing", fault());
    if (missing_.action == Missing::Action::error || (missing_.action == Missing::Action::fill && !is_input))
      refuse("{}; mend it, or set data.missing to {}", fault(),
             is_input ? "{fill: 0} or, except for predict, to drop" : "drop");
    if (faults_++ == 0) first_fault_ = fault();
  }

  TableReader& table_;
  Missing missing_;
  bool has_classes_;
  std::vector<size_t> columns_;
  size_t inputs_, label_at_ = SIZE_MAX;
  LabelCodes codes_;
  int64_t faults_ = 0;
  std::string first_fault_;
};

}  // namespace

Piece load_table(TableReader& table, const RoleColumns& columns, const Missing& missing, bool has_classes,
                 HostStore& store) {
  Parser parser(table, columns, missing, has_classes);
  const TableLayout& layout = table.layout();
  const nlohmann::json request{columns,          missing.action, missing.fill,      has_classes,
                               layout.delimiter, layout.decimal, layout.title_rows, layout.has_header};
  const auto blob = store.fetch(table.name() + '\0' + request.dump(), table.name(),
                                [&](const HostStore::Append& append) { parser.run(append); });
  const auto* end = reinterpret_cast<const uint8_t*>(blob.data.get()) + blob.bytes - sizeof(size_t);
  const auto summary = nlohmann::json::from_cbor(end - read_as<size_t>(end), end);

  Piece piece{{}, summary.at("labels"), summary.at("notes")};
  for (size_t role = 0, start = 0; role < columns.size(); start += columns[role++].size()) {
    if (columns[role].empty()) continue;
    Column::Format format{table.name(), {summary.at("rows").get<int64_t>()}};
    if (role == kInput || columns[role].size() > 1) {
      format.shape.push_back(std::ssize(columns[role]));
    } else {
      format.name += fmt::format(" ({})", table.column_name(columns[role][0]));
    }
    piece.set.*kRoleColumns[role] = std::make_shared<TableColumn>(format, blob.data, parser.width(), start);
  }
  return piece;
}

}  // namespace lockstep

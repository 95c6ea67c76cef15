#include "runtime/formats/arrays/row_writer.hpp"

#include <boost/algorithm/string/replace.hpp>
#include <fmt/format.h>

#include "kernels/core/error.hpp"
#include "runtime/formats/arrays/array_header.hpp"
#include "runtime/formats/words/numbers.hpp"

namespace lockstep {
namespace {

// A spreadsheet would run text that starts like a formula, unless an apostrophe comes first.
std::string as_cell(std::string text) {
  if (text.find_first_of("=+-@\t\r") == 0 && !is_number(text)) text = fmt::format("'{}", text);
  if (text.find_first_of(",;\t\"\r\n") == std::string::npos) return text;
  return '"' + boost::replace_all_copy(text, "\"", "\"\"") + '"';
}

}  // namespace

RowWriter::RowWriter(const std::filesystem::path& path, const Shape& shape, KeptColumns kept, size_t float_bytes)
    : is_csv_(path.extension() == ".csv"),
      row_size_(element_count(std::span(shape).subspan(1))),
      kept_(std::move(kept)),
      file_(path) {
  if (!is_csv_ && path.extension() != ".npy") refuse("the output {} must end in .npy or .csv", path.string());
  if (!is_csv_) {
    if (!kept_.names.empty()) refuse("a .npy file cannot keep columns of the input; let the output end in .csv");
    file_.write(npy_header(shape, float_bytes));
    return;
  }
  write_cells(kept_.names);
  for (size_t i = 0; i < row_size_; ++i) file_.write(fmt::format("output_{}{}", i, i + 1 < row_size_ ? ',' : '\n'));
}

template <class Float>
void RowWriter::write_rows(std::span<const Float> rows) {
  if (!is_csv_) return file_.write(rows.data(), rows.size_bytes());
  for (size_t at = 0; at < rows.size(); at += row_size_) {
    if (!kept_.names.empty()) write_cells(kept_.next_row());
    file_.write(fmt::format("{}\n", fmt::join(rows.subspan(at, row_size_), ",")));
  }
}

void RowWriter::append(std::span<const float> rows) { write_rows(rows); }
void RowWriter::append(std::span<const double> rows) { write_rows(rows); }

void RowWriter::write_cells(const std::vector<std::string>& cells) {
  for (const std::string& cell : cells) file_.write(as_cell(cell) + ',');
}

}  // namespace lockstep

#include "runtime/formats/row_writer.hpp"

#include <fmt/format.h>

#include "kernels/core/error.hpp"
#include "runtime/formats/array_header.hpp"

namespace lockstep {

RowWriter::RowWriter(const std::filesystem::path& path, const Shape& shape)
    : is_csv_(path.extension() == ".csv"), row_size_(element_count(std::span(shape).subspan(1))), file_(path) {
  if (!is_csv_ && path.extension() != ".npy") refuse("the output {} must end in .npy or .csv", path.string());
  if (!is_csv_) {
    file_.write(npy_header(shape));
    return;
  }
  for (size_t i = 0; i < row_size_; ++i) file_.write(fmt::format("output_{}{}", i, i + 1 < row_size_ ? ',' : '\n'));
}

void RowWriter::append(std::span<const float> rows) {
  if (!is_csv_) return file_.write(rows.data(), rows.size_bytes());
  for (size_t at = 0; at < rows.size(); at += row_size_)
    file_.write(fmt::format("{}\n", fmt::join(rows.subspan(at, row_size_), ",")));
}

}  // namespace lockstep

#include "runtime/data/tables/table_blocks.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/core/host_loop.hpp"
#include "runtime/data/columns/views.hpp"

namespace lockstep {
namespace {

constexpr double kFarFromZero = 16;  // times the range of a block's values

LOCKSTEP_HOST_LOOP void write_block(std::span<const double> rows, size_t width, std::byte* block) {
  std::vector<double> least(width, INFINITY);  // a gap's NaN changes neither
  std::vector<double> greatest(width, -INFINITY);
  for (size_t at = 0; at < rows.size(); at += width) {
    for (size_t i = 0; i < width; ++i) {
      const double value = rows[at + i];
      least[i] = value < least[i] ? value : least[i];
      greatest[i] = value > greatest[i] ? value : greatest[i];
    }
  }
  auto* origins = reinterpret_cast<double*>(block);
  for (size_t i = 0; i < width; ++i)
    origins[i] = std::abs(least[i]) > kFarFromZero * (greatest[i] - least[i]) ? least[i] : 0;
  auto* distances = reinterpret_cast<float*>(origins + width);
  for (size_t at = 0; at < rows.size(); at += width) {
    for (size_t i = 0; i < width; ++i) distances[at + i] = static_cast<float>(rows[at + i] - origins[i]);
  }
  std::fill(distances + rows.size(), distances + kBlockRows * width, 0.0F);
}

// A row's values are origins[i] + distances[i].
struct StoredRow {
  const double* origins;
  const float* distances;

  StoredRow(const std::byte* blocks, size_t width, size_t row)
      : origins(reinterpret_cast<const double*>(blocks + row / kBlockRows * block_bytes(width))),
        distances(reinterpret_cast<const float*>(origins + width) + row % kBlockRows * width) {}
};

LOCKSTEP_HOST_LOOP void read_rows(const std::byte* blocks, size_t width, size_t start, size_t taken, size_t first,
                                  size_t count, double* __restrict out) {
  for (size_t row = first; row < first + count; ++row, out += taken) {
    const auto [origins, distances] = StoredRow(blocks, width, row);
    for (size_t i = 0; i < taken; ++i) out[i] = origins[start + i] + distances[start + i];
  }
}

class TableColumn : public ExactColumn {
 public:
  TableColumn(Format format, std::shared_ptr<const std::byte> blocks, size_t width, size_t start)
      : ExactColumn(std::move(format)), blocks_(std::move(blocks)), width_(width), start_(start) {}

  void read_exact(int64_t first, int64_t count, double* out) const override {
    read_rows(blocks_.get(), width_, start_, example_elements(), first, count, out);
  }

  void prefetch(int64_t row) const override {
    const auto [origins, distances] = StoredRow(blocks_.get(), width_, row);
    prefetch_bytes(origins + start_, example_elements() * sizeof(double));
    prefetch_bytes(distances + start_, example_elements() * sizeof(float));
  }

 private:
  std::shared_ptr<const std::byte> blocks_;
  size_t width_, start_;
};

}  // namespace

std::byte* write_blocks(std::span<const double> rows, size_t width, std::byte* out) {
  for (size_t at = 0; at < rows.size(); at += kBlockRows * width, out += block_bytes(width))
    write_block(rows.subspan(at, std::min(kBlockRows * width, rows.size() - at)), width, out);
  return out;
}

ColumnPtr column_of_blocks(Column::Format format, std::shared_ptr<const std::byte> blocks, size_t width, size_t start) {
  return std::make_shared<TableColumn>(std::move(format), std::move(blocks), width, start);
}

}  // namespace lockstep

#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "kernels/core/spec.hpp"
#include "kernels/system/files.hpp"

namespace lockstep {

// Columns of the input that go before the outputs in a .csv file.
struct KeptColumns {
  std::vector<std::string> names{};
  std::function<std::vector<std::string>()> next_row{};
};

// Writes an array, example by example, as .npy or .csv, by the path's extension.
class RowWriter {
 public:
  // All rows must be of the one type that has `float_bytes`.
  RowWriter(const std::filesystem::path& path, const Shape& shape, KeptColumns kept = {},
            size_t float_bytes = sizeof(float));
  void append(std::span<const float> rows);
  void append(std::span<const double> rows);
  void commit() { file_.commit(); }

 private:
  template <class Float>
  void write_rows(std::span<const Float> rows);
  void write_cells(const std::vector<std::string>& cells);

  bool is_csv_;
  size_t row_size_;
  KeptColumns kept_;
  AtomicFile file_;
};

}  // namespace lockstep

#pragma once

#include <filesystem>
#include <span>

#include "kernels/core/files.hpp"
#include "kernels/core/spec.hpp"

namespace lockstep {

// Writes an array, example by example, as .npy or .csv, by the path's extension.
class RowWriter {
 public:
  RowWriter(const std::filesystem::path& path, const Shape& shape);
  void append(std::span<const float> rows);
  void commit() { file_.commit(); }

 private:
  bool is_csv_;
  size_t row_size_;
  AtomicFile file_;
};

}  // namespace lockstep

#pragma once

#include <filesystem>
#include <functional>
#include <memory>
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

struct OutputArray {
  enum class Type { float32, float64, int32 };

  std::string name;
  Shape shape;  // the number of examples first
  Type type = Type::float32;
  std::function<std::string(int64_t)> column_name{};  // of each element of an example, in a .csv file

  int64_t row_elements() const { return element_count(std::span(shape).subspan(1)); }
  size_t row_bytes() const { return row_elements() * (type == Type::float64 ? 8 : 4); }
};

// Writes arrays, example by example. The file appears at commit(), or not at all.
class RowWriter {
 public:
  using Rows = std::span<const std::byte>;

  // By the path's extension: .npy for one array, .npz, or .csv with all side by side.
  static std::unique_ptr<RowWriter> open(const std::filesystem::path& path, const std::vector<OutputArray>& arrays,
                                         KeptColumns kept = {});
  virtual ~RowWriter() = default;

  // The same examples of each array.
  virtual void append(const std::vector<Rows>& rows) = 0;
  virtual void commit() = 0;
};

// Bytes that wait on the disk of `output` until they are due there. They have no name, so nothing is left behind.
class Spool {
 public:
  explicit Spool(std::filesystem::path output);

  void write(std::span<const std::byte> bytes);
  // From the start, once all is written.
  void read(std::span<std::byte> bytes);

 private:
  std::filesystem::path output_;
  File file_;
  bool is_reading_ = false;
};

}  // namespace lockstep

#include "runtime/data/columns/field_column.hpp"

#include <algorithm>
#include <map>

#include "runtime/data/columns/array_file.hpp"
#include "runtime/data/columns/views.hpp"
#include "runtime/formats/bytes/file_rows.hpp"

namespace lockstep {
namespace {

// Reads a streamed row once for all the fields that it holds.
class FieldColumn : public ExactColumn {
 public:
  FieldColumn(Format format, std::vector<Array> arrays)
      : ExactColumn(std::move(format)), features_(this->format().shape.back()), steps_(example_elements() / features_) {
    int64_t start = 0;
    for (Array& array : arrays) {
      const int64_t width = array.example_elements() / steps_;
      const FileRows* rows = array.rows.get();
      groups_[rows].push_back({std::move(array), std::exchange(start, start + width), width});
    }
  }

  void read_exact(int64_t first, int64_t count, double* out) const override {
    join(count, out, [&](auto read) { read(0, first, count); });
  }

  void pick_exact(std::span<const int> examples, double* out) const override {
    join(std::ssize(examples), out, [&](auto read) {
      for (int64_t i = 0; i < std::ssize(examples); ++i) read(i, examples[i], 1);
    });
  }

 private:
  struct Part {
    Array array;
    int64_t start, width;  // among the features
  };

  // for_each_run(read) calls read(place in `out`, first example, count) for each run of examples.
  template <class ForEachRun>
  void join(int64_t count, double* out, ForEachRun for_each_run) const {
    std::vector<std::byte> loaded;
    std::vector<double> values;
    for (const auto& group : groups_) {
      const FileRows* rows = group.first;
      if (rows != nullptr) {
        loaded.resize(count * rows->row_bytes());
        for_each_run(
            [&](int64_t at, int64_t first, int64_t run) { rows->read(first, run, &loaded[at * rows->row_bytes()]); });
      }
      for (const Part& part : group.second) {
        const int64_t elements = steps_ * part.width;
        values.resize(count * elements);
        if (rows != nullptr) {
          part.array.decode(&loaded[part.array.offset], std::span(values));
        } else {
          for_each_run([&](int64_t at, int64_t first, int64_t run) {
            part.array.read(first, std::span(values).subspan(at * elements, run * elements));
          });
        }
        for (int64_t row = 0; row < count * steps_; ++row)
          std::copy_n(&values[row * part.width], part.width, out + row * features_ + part.start);
      }
    }
  }

  int64_t features_, steps_;
  std::map<const FileRows*, std::vector<Part>> groups_;  // under null, those in memory
};

}  // namespace

ColumnPtr as_features(std::vector<Array> arrays, size_t rank, const std::string& name) {
  std::vector<ColumnPtr> columns;
  columns.reserve(arrays.size());
  for (const Array& array : arrays) columns.push_back(column_of(array));  // which refuses text
  const auto is_plain = [&](const Array& array) { return !array.rows && array.header.shape.size() == rank; };
  if (std::ranges::all_of(arrays, is_plain)) return stack(columns, name);

  Shape shape = arrays[0].header.shape;
  shape.resize(rank);
  shape.push_back(0);
  for (const Array& array : arrays) shape.back() += element_count(std::span(array.header.shape).subspan(rank));
  return std::make_shared<FieldColumn>(Column::Format{name, shape}, std::move(arrays));
}

}  // namespace lockstep

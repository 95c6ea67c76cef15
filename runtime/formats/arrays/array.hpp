#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "runtime/formats/arrays/array_header.hpp"

namespace lockstep {

class FileRows;

// An array as a file stores it.
struct Array {
  std::string name;  // for messages
  ArrayHeader header;
  std::shared_ptr<const std::byte> data;
  size_t stride;    // in bytes; more than a value's size for a field of records
  Shape strides{};  // of each axis, if the values are not evenly spaced, as in a field that is an array
  // In place of `data`, for an array that is streamed: a row for each example, with its first value at `offset`.
  std::shared_ptr<const FileRows> rows{};
  size_t offset = 0;

  // A .npy or IDX file, plain or gzipped. Refuses records.
  static Array of_file(const std::filesystem::path& path);
  static Array of_file_or_records(const std::filesystem::path& path);

  // Of an array of records.
  Array field(const Field& field, std::string field_name) const;

  // Whole examples from `first` on, in C order, as float or double.
  template <class Number>
  void read(int64_t first, std::span<Number> out) const;
  // The same for bytes whose stride is 1, unless they are in Fortran order.
  void read_bytes(int64_t first, std::span<std::byte> out) const;
  // Of examples that lie from `start` on as this array's do, and not in Fortran order.
  template <class Number>
  void decode(const std::byte* start, std::span<Number> out) const;
  // Of an array with one value per example. Nothing is rounded.
  std::string text(int64_t example) const;

  int64_t example_elements() const { return element_count(std::span(header.shape).subspan(1)); }
  size_t example_stride() const { return strides.empty() ? example_elements() * stride : strides[0]; }
};

// Where an example's `element`, counted in C order, comes in Fortran order.
int64_t fortran_place(const Shape& shape, int64_t element);

}  // namespace lockstep

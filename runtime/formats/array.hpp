#pragma once

#include <filesystem>
#include <memory>
#include <span>
#include <string>

#include "runtime/formats/array_header.hpp"

namespace lockstep {

// An array as a file stores it.
struct Array {
  std::string name;  // for messages
  ArrayHeader header;
  std::shared_ptr<const std::byte> data;
  size_t stride;  // in bytes; more than a value's size for a field of records

  // A .npy or IDX file, plain or gzipped.
  static Array of_file(const std::filesystem::path& path);

  // Whole examples from `first` on, in C order, as float or double.
  template <class Number>
  void read(int64_t first, std::span<Number> out) const;
  // Of an array with one value per example. Nothing is rounded.
  std::string text(int64_t example) const { return header.encoding.text(data.get() + example * stride); }
};

}  // namespace lockstep

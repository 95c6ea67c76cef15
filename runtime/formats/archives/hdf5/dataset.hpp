// The values of one dataset, in the file's own encoding.
#pragma once

#include <string>
#include <vector>

#include "runtime/formats/archives/hdf5/library.hpp"
#include "runtime/formats/arrays/array.hpp"
#include "runtime/formats/bytes/host_store.hpp"

namespace lockstep::hdf5 {

// A dataset, seen as an array of records.
struct Dataset {
  std::string path;
  Shape shape;               // with the examples first
  size_t record_bytes;       // a value's size, or a row's where its values are named columns
  bool is_reversed = false;  // whether the file has the axes in the opposite order

  // The records, with at least those fields, whose offsets it sets. A field of strings of any length must come alone.
  // `name` stands for them in messages.
  Array open(hid_t file, std::vector<Field>& fields, const std::string& name, HostStore& store) const;
};

}  // namespace lockstep::hdf5

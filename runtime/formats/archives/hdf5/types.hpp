// HDF5's types as fields.
#pragma once

#include <vector>

#include "runtime/formats/archives/hdf5/library.hpp"
#include "runtime/formats/arrays/field.hpp"

namespace lockstep::hdf5 {

std::vector<Field> fields_of(hid_t type);

// Whether its values can be read, and lie in the record itself.
bool is_fixed(const Field& field);

// The same type, with gaps in place of the members that hold none of those fields.
Handle with_only(hid_t type, const std::vector<Field>& fields, size_t start = 0);

}  // namespace lockstep::hdf5

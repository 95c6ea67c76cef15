#pragma once

#include <string>

#include "runtime/formats/archives/hdf5/library.hpp"

namespace lockstep::hdf5 {

// Makes the filters of `dataset` ready, or refuses it as `name` with the one that this host lacks.
void load_filters(hid_t dataset, const std::string& name);

}  // namespace lockstep::hdf5

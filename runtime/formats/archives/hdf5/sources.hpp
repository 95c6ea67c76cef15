// What a dataset depends on. The library reads a virtual dataset's missing sources as zeros, without a word.
#pragma once

#include <string>
#include <vector>

#include "runtime/formats/archives/hdf5/library.hpp"

namespace lockstep::hdf5 {

// Refuses `dataset` as `name` if it lacks a source, or if it or a source needs a filter that this host lacks.
void check_sources(hid_t dataset, const std::string& name, int depth = 0);

// The places along `axis` at which the sources of a virtual dataset start, in order.
std::vector<hsize_t> source_starts(hid_t dataset, size_t axis);

}  // namespace lockstep::hdf5

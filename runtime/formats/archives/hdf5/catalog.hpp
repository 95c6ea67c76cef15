// What an HDF5 file holds.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/formats/archives/archive.hpp"
#include "runtime/formats/archives/hdf5/dataset.hpp"

namespace lockstep::hdf5 {

struct Catalog {
  std::vector<ArchiveEntry> entries;
  std::map<std::string, Dataset> datasets;  // by the key of each entry that can be read and is no link

  void add(ArchiveEntry entry, const Dataset& dataset) {
    datasets.emplace(entry.key, dataset);
    entries.push_back(std::move(entry));
  }
};

// Follows links, and knows the layouts of MATLAB and pandas, unless it is for a run of format 1.
Catalog catalog_of(hid_t file, bool is_format_1);

// Adds the columns of the frame or series that pandas has saved as the group `key`.
void add_pandas_columns(Catalog& catalog, hid_t group, const std::string& key);

}  // namespace lockstep::hdf5

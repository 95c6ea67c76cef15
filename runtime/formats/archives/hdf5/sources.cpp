#include "runtime/formats/archives/hdf5/sources.hpp"

#include <boost/algorithm/string/replace.hpp>

#include <algorithm>
#include <array>

#include "kernels/core/error.hpp"
#include "runtime/formats/archives/hdf5/filters.hpp"

namespace lockstep::hdf5 {
namespace {

using Index = std::array<hsize_t, H5S_MAX_RANK>;

size_t count_sources(hid_t creation) {
  size_t count = 0;
  if (checked(H5Pget_layout(creation)) == H5D_VIRTUAL) checked(H5Pget_virtual_count(creation, &count));
  return count;
}

// Of a numbered series the first, since the dataset ends where the series does.
std::string source_name(ssize_t (*get)(hid_t, size_t, char*, size_t), hid_t creation, size_t source) {
  const std::string name = name_from([&](char* to, size_t size) { return get(creation, source, to, size); });
  return boost::replace_all_copy(boost::replace_all_copy(name, "%b", "0"), "%%", "%");
}

}  // namespace

void check_sources(hid_t dataset, const std::string& name, int depth) {
  constexpr int kDeepest = 16;
  if (depth > kDeepest) refuse("{} is a virtual dataset whose sources lead in a circle", name);
  load_filters(dataset, name);
  const Handle creation(H5Dget_create_plist(dataset));
  for (size_t index = 0, count = count_sources(creation); index < count; ++index) {
    const std::string file = source_name(H5Pget_virtual_filename, creation, index);
    const std::string key = source_name(H5Pget_virtual_dsetname, creation, index);
    const auto path = file == "." ? file_of(dataset) : locate(dataset, file, "HDF5_VDS_PREFIX");
    if (!path) refuse("{} is a virtual dataset, and its source {} is missing; put it beside that file", name, file);
    try {
      const std::optional<Handle> source = find_object(open_file(*path), key);
      if (!source || H5Iget_type(*source) != H5I_DATASET)
        refuse("{} is a virtual dataset, and its source {} has no dataset '{}'; restore it", name, path->string(), key);
      const hssize_t wanted = H5Sget_select_npoints(Handle(H5Pget_virtual_vspace(creation, index)));  // < 0: any
      if (const Shape shape = shape_of(*source); element_count(shape) < wanted) {
        refuse("{} is a virtual dataset that takes {} values from '{}' in {}, which has shape {}; restore it", name,
               wanted, key, path->string(), to_text(shape));
      }
      check_sources(*source, name, depth + 1);
    } catch (const Error& error) {
      throw Error(fmt::format("in its source {}: {}", path->string(), error.what()), error.error_number);
    }
  }
}

std::vector<hsize_t> source_starts(hid_t dataset, size_t axis) {
  const Handle creation(H5Dget_create_plist(dataset));
  std::vector<hsize_t> starts(count_sources(creation));
  for (size_t index = 0; index < starts.size(); ++index) {
    Index first{};
    Index last{};
    if (H5Sget_select_bounds(Handle(H5Pget_virtual_vspace(creation, index)), first.data(), last.data()) >= 0)
      starts[index] = first.at(axis);
  }
  std::ranges::sort(starts);
  return starts;
}

}  // namespace lockstep::hdf5

#include "runtime/formats/archives/hdf5/library.hpp"

#include <boost/algorithm/string.hpp>

#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <vector>

#include "kernels/system/read_errors.hpp"

namespace lockstep::hdf5 {
namespace {

namespace fs = std::filesystem;

// Many file systems of clusters have no locks, and a reader needs none. Only this variable also reaches the sources of
// a virtual dataset, which read as zeros if their lock fails. The library looks at it once, so it is set before main.
[[maybe_unused]] const int kUnlocked = setenv("HDF5_USE_FILE_LOCKING", "FALSE", 1);

}  // namespace

void throw_last_error() {
  const int number = errno;
  std::string reason = "unknown error";
  const auto keep_first = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &reason);
  throw Error(reason, number);
}

Handle open_file(const fs::path& path) {
  checked(H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr));
  return Handle(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
}

std::optional<Handle> find_object(hid_t parent, const std::string& name) {
  try {
    return open_object(parent, name);
  } catch (const Error& error) {
    if (is_transient(error.error_number)) throw;
    return std::nullopt;
  }
}

Handle open_object(hid_t parent, const std::string& name) { return Handle(H5Oopen(parent, name.c_str(), H5P_DEFAULT)); }

fs::path file_of(hid_t object) {
  return name_from([&](char* name, size_t size) { return H5Fget_name(object, name, size); });
}

std::optional<fs::path> locate(hid_t object, const std::string& name, const char* variable) {
  const fs::path own = file_of(object);
  const fs::path folder = fs::absolute(own).parent_path();
  fs::path sought = name;
  std::vector<fs::path> candidates;
  if (sought.is_absolute()) candidates.push_back(std::exchange(sought, sought.filename()));
  std::vector<std::string> prefixes;
  if (const char* list = std::getenv(variable)) boost::split(prefixes, list, boost::is_any_of(":"));
  for (const std::string& prefix : prefixes)
    candidates.push_back(boost::replace_first_copy(prefix, "${ORIGIN}", folder.string()) / sought);
  candidates.insert(candidates.end(), {folder / sought, sought, fs::weakly_canonical(own).parent_path() / sought});
  for (const fs::path& candidate : candidates) {
    if (type_of_file(candidate) == fs::file_type::regular) return candidate;
  }
  return std::nullopt;
}

Shape shape_of(hid_t dataset) {
  const Handle space(H5Dget_space(dataset));
  std::vector<hsize_t> sizes(checked(H5Sget_simple_extent_ndims(space)));
  checked(H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
  return {sizes.begin(), sizes.end()};
}

bool has_attribute(hid_t object, const std::string& name) { return checked(H5Aexists(object, name.c_str())) > 0; }

std::string text_attribute(hid_t object, const std::string& name) {
  if (!has_attribute(object, name)) return "";
  const Handle attribute(H5Aopen(object, name.c_str(), H5P_DEFAULT));
  const Handle type(H5Aget_type(attribute));
  if (H5Tget_class(type) != H5T_STRING || H5Sget_simple_extent_npoints(Handle(H5Aget_space(attribute))) != 1) return "";
  if (checked(H5Tis_variable_str(type)) > 0) {
    char* text = nullptr;
    checked(H5Aread(attribute, type, static_cast<void*>(&text)));
    const LibraryText owner(text);
    return text != nullptr ? text : "";
  }
  std::string text(H5Tget_size(type), '\0');
  checked(H5Aread(attribute, type, text.data()));
  text.resize(std::strlen(text.c_str()));
  return text;
}

}  // namespace lockstep::hdf5

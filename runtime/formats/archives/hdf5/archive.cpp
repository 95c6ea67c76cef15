#include "runtime/formats/archives/archive.hpp"

#include <cerrno>

#include "kernels/core/error.hpp"
#include "kernels/system/read_errors.hpp"
#include "runtime/formats/archives/hdf5/catalog.hpp"
#include "runtime/formats/archives/hdf5/types.hpp"

namespace lockstep {
namespace {

// Runs `work`, and tells a file that changed meanwhile or a failing file system from a damaged file.
template <class Work>
auto naming_the_file(const FileStamp& stamp, Work work) {
  try {
    errno = 0;
    auto result = work();
    stamp.check_unwritten();
    return result;
  } catch (const hdf5::Error& error) {
    fail_if_transient(stamp.path(), error.error_number);
    stamp.check_unwritten();
    refuse("cannot read {} as HDF5: {}; copy it again", stamp.path().string(), error.what());
  }
}

class Hdf5 : public Archive {
 public:
  Hdf5(const FileStamp& stamp, hdf5::Handle file, hdf5::Catalog catalog, HostStore& store, bool is_format_1)
      : Archive(stamp.path(), std::move(catalog.entries), is_format_1),
        stamp_(stamp),
        file_(std::move(file)),
        datasets_(std::move(catalog.datasets)),
        store_(store) {}

 private:
  std::string unit_of(const ArchiveEntry& entry) const override {
    return hdf5::is_fixed(entry.field) ? datasets_.at(entry.identity()).path : entry.key + '\0';
  }

  Array open_records(const ArchiveEntry& first, std::vector<Field>& fields) const override {
    return naming_the_file(
        stamp_, [&] { return datasets_.at(first.identity()).open(file_, fields, name_of(first.records), store_); });
  }

  FileStamp stamp_;
  hdf5::Handle file_;
  std::map<std::string, hdf5::Dataset> datasets_;
  HostStore& store_;
};

}  // namespace

bool is_hdf5(const std::filesystem::path& path) {
  H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
  errno = 0;
  const htri_t answer = H5Fis_hdf5(path.c_str());
  if (answer < 0) fail_if_transient(path);
  return answer > 0;
}

std::unique_ptr<Archive> open_hdf5(const std::filesystem::path& path, HostStore& store, bool is_format_1) {
  const FileStamp stamp(path);
  is_format_1 = is_format_1 && path.extension() != ".mat";  // which no such run was trained on
  return naming_the_file(stamp, [&] {
    hdf5::Handle file = hdf5::open_file(path);
    hdf5::Catalog catalog = hdf5::catalog_of(file, is_format_1);
    return std::make_unique<Hdf5>(stamp, std::move(file), std::move(catalog), store, is_format_1);
  });
}

}  // namespace lockstep

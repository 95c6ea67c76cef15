// The library loads filters as plugins. Debian and Ubuntu have none for zstd, and the one for lzf does not link the
// library that it calls. Their chunks have no framing, so those two are handed straight to libzstd and liblzf.
#include "runtime/formats/archives/hdf5/filters.hpp"

#include <liblzf/lzf.h>
#include <zstd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <map>

#include "kernels/core/error.hpp"

namespace lockstep::hdf5 {
namespace {

constexpr H5Z_filter_t kLzf = 32000, kZstd = 32015;

// Replaces `chunk` by what unpack(to) writes into `room` bytes. Returns their number, or 0 for a failure.
template <class Unpack>
size_t replace_chunk(void** chunk, size_t* chunk_room, size_t room, Unpack unpack) {
  LibraryText other(room <= UINT_MAX ? static_cast<char*>(H5allocate_memory(room, false)) : nullptr);
  const size_t bytes = other ? unpack(other.get()) : 0;
  if (bytes == 0) return 0;
  other.reset(static_cast<char*>(std::exchange(*chunk, other.release())));
  *chunk_room = room;
  return bytes;
}

// Its third parameter is a chunk's size, to which an earlier filter may have added.
size_t unpack_lzf(unsigned /*flags*/, size_t count, const unsigned* parameters, size_t bytes, size_t* chunk_room,
                  void** chunk) {
  for (size_t room = std::max<size_t>(count > 2 ? parameters[2] : 0, bytes);; room *= 2) {
    errno = 0;
    const size_t unpacked =
        replace_chunk(chunk, chunk_room, room, [&](void* to) { return lzf_decompress(*chunk, bytes, to, room); });
    if (unpacked > 0 || errno != E2BIG) return unpacked;
  }
}

size_t unpack_zstd(unsigned /*flags*/, size_t /*count*/, const unsigned* /*parameters*/, size_t bytes,
                   size_t* chunk_room, void** chunk) {
  const size_t room = ZSTD_getFrameContentSize(*chunk, bytes);
  return replace_chunk(chunk, chunk_room, room,
                       [&](void* to) { return ZSTD_decompress(to, room, *chunk, bytes) == room ? room : 0; });
}

struct KnownFilter {
  const char* name;
  const char* package = nullptr;
  H5Z_func_t unpack = nullptr;
};

const std::map<H5Z_filter_t, KnownFilter> kKnownFilters = {{305, {"lzo"}},
                                                           {307, {"bzip2", "hdf5-filter-plugin"}},
                                                           {kLzf, {"lzf", nullptr, unpack_lzf}},
                                                           {32001, {"blosc", "hdf5-filter-plugin-blosc-serial"}},
                                                           {32004, {"lz4", "hdf5-filter-plugin"}},
                                                           {32008, {"bitshuffle"}},
                                                           {32013, {"zfp", "hdf5-filter-plugin-zfp-serial"}},
                                                           {kZstd, {"zstd", nullptr, unpack_zstd}},
                                                           {32026, {"blosc2"}}};

}  // namespace

void load_filters(hid_t dataset, const std::string& name) {
  const Handle creation(H5Dget_create_plist(dataset));
  for (int index = 0; index < checked(H5Pget_nfilters(creation)); ++index) {
    std::array<char, 64> stored_name{};
    const H5Z_filter_t id = checked(
        H5Pget_filter2(creation, index, nullptr, nullptr, nullptr, stored_name.size(), stored_name.data(), nullptr));
    const KnownFilter filter = kKnownFilters.contains(id) ? kKnownFilters.at(id) : KnownFilter{stored_name.data()};
    if (unsigned registered = 0; filter.unpack != nullptr && H5Zget_filter_info(id, &registered) < 0) {
      const H5Z_class2_t decoder{H5Z_CLASS_T_VERS, id, 0, 1, filter.name, nullptr, nullptr, filter.unpack};
      checked(H5Zregister(&decoder));
    }
    if (H5Zfilter_avail(id) > 0) continue;
    refuse("{} needs the HDF5 filter {} (number {}), which this host lacks; {}, or save it with gzip, lzf or zstd",
           name, filter.name, id,
           filter.package != nullptr ? fmt::format("install the package {}", filter.package)
                                     : "name the folder of its plugin in HDF5_PLUGIN_PATH");
  }
}

}  // namespace lockstep::hdf5

// The archive of a format that decodes its arrays itself.
#include <algorithm>
#include <optional>

#include "kernels/core/error.hpp"
#include "runtime/formats/archives/file_formats.hpp"

namespace lockstep {
namespace {

class DecodedArrays : public Archive {
 public:
  DecodedArrays(const ArchiveSource& source, std::vector<DecodedArray> arrays)
      : Archive(source.path, list(arrays), false), arrays_(std::move(arrays)), store_(source.store) {}

 private:
  static std::vector<ArchiveEntry> list(const std::vector<DecodedArray>& arrays) {
    std::vector<ArchiveEntry> entries;
    entries.reserve(arrays.size());
    for (const DecodedArray& array : arrays)
      entries.push_back(ArchiveEntry::of(array.name, array.shape, {.encoding = array.encoding}));
    return entries;
  }

  Array open_records(const ArchiveEntry& first, std::vector<Field>& /*fields*/) const override {
    const DecodedArray& array = *std::ranges::find(arrays_, first.records, &DecodedArray::name);
    const std::string name = name_of(array.name);
    const ArrayHeader header{array.encoding, array.shape};
    std::optional<HostStore::Blob> blob;
    if (!store_.is_best_in_memory(name, header.data_bytes()))
      blob = store_.fetch_on_disk(name, name, header.data_bytes(), true, array.write);
    if (!blob) blob = store_.fetch(name, name, array.write);
    if (blob->bytes != header.data_bytes())
      refuse("{} was decoded to {} bytes, which do not match its shape {}", name, blob->bytes, to_text(array.shape));
    return {name, header, blob->data, static_cast<size_t>(array.encoding.bytes)};
  }

  std::vector<DecodedArray> arrays_;
  HostStore& store_;
};

}  // namespace

std::unique_ptr<Archive> archive_of(const ArchiveSource& source, std::vector<DecodedArray> arrays) {
  return std::make_unique<DecodedArrays>(source, std::move(arrays));
}

}  // namespace lockstep

#include "runtime/formats/archives/hdf5/dataset.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <memory>

#include "kernels/core/device.hpp"
#include "kernels/core/error.hpp"
#include "runtime/formats/archives/hdf5/sources.hpp"
#include "runtime/formats/archives/hdf5/types.hpp"
#include "runtime/formats/bytes/file_rows.hpp"

namespace lockstep::hdf5 {
namespace {

constexpr size_t kSlabBytes = size_t{4} << 20U, kLargestSlabBytes = size_t{256} << 20U;
// The library keeps a virtual dataset's sources open until the dataset is closed.
constexpr ptrdiff_t kMostOpenSources = 256;
// A system call for each example would take longer than a shorter row is worth, so those are mapped.
constexpr size_t kShortestStreamedRow = 32;

// Hands on the examples of a dataset in C order, some whole chunks at a time.
class SlabReader {
 public:
  SlabReader(hid_t file, const Dataset& dataset, const std::vector<Field>& fields) : file_(file), dataset_(dataset) {
    const Handle stored(H5Dget_type(reopen()));
    // A chunk holds all fields anyway. Strings and lists lie elsewhere, so the library must not fetch them in vain.
    const bool is_all_fixed = std::ranges::all_of(fields_of(stored), is_fixed);
    type_ = std::make_unique<Handle>(is_all_fixed ? Handle(H5Tcopy(stored)) : with_only(stored, fields));
    const Shape shape = shape_of(*opened_);
    sizes_.assign(shape.begin(), shape.end());
    axis_ = dataset.is_reversed ? shape.size() - 1 : 0;
    row_bytes_ = dataset.record_bytes * element_count(std::span(dataset.shape).subspan(1));
  }

  void read_all(const HostStore::Append& append) {
    const std::vector<hsize_t> sources = source_starts(*opened_, axis_);
    const hsize_t examples = dataset_.shape[0];
    const hsize_t slab = slab_examples();
    for (hsize_t first = 0, limit = 0; first < examples;) {
      if (first == limit) {
        if (first > 0) reopen();
        const auto next = std::ranges::upper_bound(sources, first);
        limit = sources.end() - next > kMostOpenSources ? std::min(examples, next[kMostOpenSources]) : examples;
      }
      const hsize_t count = std::min(slab, limit - first);
      read(std::exchange(first, first + count), count);
      append(dataset_.is_reversed ? turned(count) : slab_);
    }
  }

 private:
  hid_t reopen() {
    opened_.reset();
    opened_ = std::make_unique<Handle>(open_object(file_, dataset_.path));
    return *opened_;
  }

  hsize_t slab_examples() const {
    std::vector<hsize_t> chunk(sizes_.size(), 1);
    const Handle creation(H5Dget_create_plist(*opened_));
    if (checked(H5Pget_layout(creation)) == H5D_CHUNKED)
      checked(H5Pget_chunk(creation, static_cast<int>(chunk.size()), chunk.data()));
    return std::min<hsize_t>(round_up<hsize_t>(ceil_div(kSlabBytes, row_bytes_), chunk[axis_]),
                             ceil_div(kLargestSlabBytes, row_bytes_));
  }

  void read(hsize_t first, hsize_t count) {
    std::vector<hsize_t> start(sizes_.size());
    start[axis_] = first;
    sizes_[axis_] = count;
    slab_.resize(count * row_bytes_);
    const Handle space(H5Dget_space(*opened_));
    checked(H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, sizes_.data(), nullptr));
    const Handle part(H5Screate_simple(static_cast<int>(sizes_.size()), sizes_.data(), nullptr));
    errno = 0;
    checked(H5Dread(*opened_, *type_, part, space, H5P_DEFAULT, slab_.data()));
    if (is_transient(errno)) throw Error("", errno);  // at a virtual dataset's source, which then gave zeros
  }

  const std::vector<std::byte>& turned(size_t count) {
    const size_t bytes = dataset_.record_bytes;
    turned_.resize(slab_.size());
    for (size_t element = 0; element * bytes < row_bytes_; ++element) {
      const std::byte* values = &slab_[fortran_place(dataset_.shape, element) * count * bytes];
      for (size_t i = 0; i < count; ++i)
        std::memcpy(&turned_[i * row_bytes_ + element * bytes], values + i * bytes, bytes);
    }
    return turned_;
  }

  hid_t file_;
  const Dataset& dataset_;
  std::unique_ptr<Handle> opened_, type_;
  std::vector<hsize_t> sizes_;
  size_t axis_, row_bytes_;
  std::vector<std::byte> slab_, turned_;
};

// Records cut down to the bytes that some fields take.
struct Packing {
  std::vector<std::pair<size_t, size_t>> ranges;  // the first byte and the end, in a whole record
  size_t bytes = 0;

  // Moves the fields to their new places.
  explicit Packing(std::vector<Field>& fields) {
    std::vector<Field*> ordered;
    ordered.reserve(fields.size());
    for (Field& field : fields) ordered.push_back(&field);
    std::ranges::sort(ordered, {}, &Field::offset);
    for (Field* field : ordered) {
      if (ranges.empty() || field->offset > ranges.back().second) ranges.emplace_back(field->offset, field->offset);
      size_t& end = ranges.back().second;
      const size_t added = std::max(end, field->offset + field->span()) - end;
      field->offset = bytes - (end - field->offset);
      end += added;
      bytes += added;
    }
  }

  void copy(SlabReader reader, size_t record_bytes, const HostStore::Append& append) const {
    if (bytes == record_bytes) return reader.read_all(append);
    std::vector<std::byte> packed;
    reader.read_all([&](std::span<const std::byte> records) {
      packed.resize(records.size() / record_bytes * bytes);
      std::byte* to = packed.data();
      for (size_t at = 0; at < records.size(); at += record_bytes) {
        for (const auto& [first, end] : ranges) to = std::copy_n(&records[at + first], end - first, to);
      }
      append(packed);
    });
  }
};

// The texts, each with a zero, and then each one's distance from the number that stands for it.
void copy_strings(SlabReader reader, size_t record_bytes, size_t offset, const HostStore::Append& append) {
  std::vector<int64_t> distances;
  int64_t end = 0;
  reader.read_all([&](std::span<const std::byte> records) {
    std::vector<LibraryText> texts;
    texts.reserve(records.size() / record_bytes);
    for (size_t at = offset; at < records.size(); at += record_bytes) texts.emplace_back(read_as<char*>(&records[at]));
    for (const LibraryText& owned : texts) {
      const char* text = owned ? owned.get() : "";
      const std::span letters(text, std::strlen(text) + 1);
      append(std::as_bytes(letters));
      distances.push_back(std::exchange(end, end + std::ssize(letters)));
    }
  });
  for (int64_t& distance : distances) distance -= std::exchange(end, end + int64_t{sizeof(int64_t)});
  append(std::as_bytes(std::span(distances)));
}

// Where the records lie in their file, if they do so in one piece and as they would in memory.
std::optional<size_t> place_in_file(hid_t dataset) {
  const haddr_t place = H5Dget_offset(dataset);
  if (place == HADDR_UNDEF || H5Dget_storage_size(dataset) == 0) return std::nullopt;
  if (!std::ranges::all_of(fields_of(Handle(H5Dget_type(dataset))), is_fixed)) return std::nullopt;
  return place;
}

}  // namespace

Array Dataset::open(hid_t file, std::vector<Field>& fields, const std::string& name, HostStore& store) const {
  const std::vector<Field> stored = fields;
  const Packing packing(fields);
  Array records{name, {{Encoding::Kind::utf8, 0}, shape}, {}, packing.bytes};
  std::optional<Handle> dataset = open_object(file, path);
  check_sources(*dataset, name);
  if (std::ranges::min(shape) < 1) return records;
  const std::optional<size_t> place = is_reversed ? std::nullopt : place_in_file(*dataset);
  const std::filesystem::path holder = file_of(*dataset);
  dataset.reset();

  const bool has_strings = !is_fixed(stored[0]);
  const auto bytes =
      static_cast<size_t>(element_count(Shape{element_count(shape), static_cast<int64_t>(packing.bytes)}));
  const size_t row_bytes = bytes / shape[0];
  const std::string key = fmt::format("{}{}{} {}", file_of(file).string(), '\0', path, packing.ranges);
  const auto unpack = [&](const HostStore::Append& append) {
    if (has_strings) return copy_strings({file, *this, stored}, record_bytes, stored[0].offset, append);
    packing.copy({file, *this, stored}, record_bytes, append);
  };

  if (!has_strings && !store.is_best_in_memory(key, bytes)) {
    const bool is_short = row_bytes < kShortestStreamedRow;
    if (const auto blob = place && !is_short ? std::nullopt : store.fetch_on_disk(key, name, bytes, is_short, unpack)) {
      records.data = blob->data;
      if (!is_short)
        records.rows = std::make_shared<FileRows>(blob->file, "the copy of " + name, blob->offset, row_bytes);
      return records;
    }
    if (place) {
      fields = stored;
      records.stride = record_bytes;
      records.rows = std::make_shared<FileRows>(holder, *place, records.example_stride());
      return records;
    }
  }
  if (bytes > host_memory_bytes()) {
    refuse(
        "{} of shape {} outgrows this host's memory, and {} has no room to unpack {}; set TMPDIR to a folder that has",
        name, to_text(shape), HostStore::scratch_folder(), bytes_to_text(bytes));
  }
  const HostStore::Blob blob = store.fetch(key, name, unpack);
  records.data = {blob.data, blob.data.get() + blob.bytes - bytes};
  return records;
}

}  // namespace lockstep::hdf5

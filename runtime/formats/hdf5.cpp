#include <hdf5.h>

#include <algorithm>
#include <cstring>
#include <map>
#include <optional>

#include "kernels/core/device.hpp"
#include "kernels/core/error.hpp"
#include "runtime/formats/archive.hpp"

namespace lockstep {
namespace {

constexpr size_t kSlabBytes = size_t{16} << 20U;

// Throws the library's innermost reason. The archive adds the file's name.
template <class Result>
Result checked(Result result) {
  if (result >= 0) return result;
  std::string reason = "unknown error";
  const auto keep_first = [](unsigned depth, const H5E_error2_t* error, void* text) -> herr_t {
    if (depth == 0 && error->desc != nullptr) *static_cast<std::string*>(text) = error->desc;
    return 0;
  };
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, keep_first, &reason);
  throw std::domain_error(reason);
}

class Handle {
 public:
  explicit Handle(hid_t id) : id_(checked(id)) {}
  Handle(const Handle&) = delete;
  Handle& operator=(const Handle&) = delete;
  ~Handle() { H5Idec_ref(id_); }
  operator hid_t() const { return id_; }

 private:
  hid_t id_;
};

struct LibraryFree {
  void operator()(char* text) const { H5free_memory(text); }
};
using LibraryText = std::unique_ptr<char, LibraryFree>;

// Empty for a type that is neither a plain number nor text.
std::optional<Encoding> encoding_of(hid_t type) {
  using enum Encoding::Kind;
  const H5T_class_t family = checked(H5Tget_class(type));
  const auto bytes = static_cast<int>(H5Tget_size(type));
  if (family == H5T_ENUM) return encoding_of(Handle(H5Tget_super(type)));  // which is how h5py stores booleans
  if (family == H5T_STRING)
    return checked(H5Tis_variable_str(type)) == 0 ? Encoding{utf8, bytes} : Encoding{distant_utf8, sizeof(int64_t)};
  if (family != H5T_INTEGER && family != H5T_FLOAT && family != H5T_BITFIELD) return std::nullopt;
  if (bytes != 8 && bytes != 4 && bytes != 2 && (bytes != 1 || family == H5T_FLOAT)) return std::nullopt;
  Encoding encoding{unsigned_integer, bytes, checked(H5Tget_order(type)) == H5T_ORDER_BE};
  if (family == H5T_INTEGER && checked(H5Tget_sign(type)) != H5T_SGN_NONE) encoding.kind = signed_integer;
  if (family == H5T_FLOAT) encoding.kind = bytes == 2 && H5Tget_ebias(type) == 127 ? bfloat16 : floating;
  return encoding;
}

// Reads `dataset` as values of the type `wanted`, some whole chunks of rows at a time.
void read_slabs(hid_t dataset, hid_t wanted, std::vector<hsize_t> sizes, const HostStore::Append& append) {
  std::vector<hsize_t> chunk(sizes.size(), 1);
  const Handle creation(H5Dget_create_plist(dataset));
  if (checked(H5Pget_layout(creation)) == H5D_CHUNKED)
    checked(H5Pget_chunk(creation, static_cast<int>(chunk.size()), chunk.data()));
  const size_t row_bytes = H5Tget_size(wanted) * element_count(Shape(sizes.begin() + 1, sizes.end()));
  const hsize_t rows = sizes[0];
  const auto slab = round_up<hsize_t>(ceil_div(kSlabBytes, row_bytes), chunk[0]);
  const Handle space(H5Dget_space(dataset));
  std::vector<std::byte> buffer;
  for (std::vector<hsize_t> start(sizes.size()); start[0] < rows; start[0] += slab) {
    sizes[0] = std::min(slab, rows - start[0]);
    buffer.resize(sizes[0] * row_bytes);
    checked(H5Sselect_hyperslab(space, H5S_SELECT_SET, start.data(), nullptr, sizes.data(), nullptr));
    const Handle part(H5Screate_simple(static_cast<int>(sizes.size()), sizes.data(), nullptr));
    checked(H5Dread(dataset, wanted, part, space, H5P_DEFAULT, buffer.data()));
    append(buffer);
  }
}

class Hdf5 : public Archive {
 public:
  Hdf5(const std::filesystem::path& path, HostStore& store) : Archive(path), store_(store) {
    naming_the_file([&] {
      checked(H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr));
      file_.emplace(H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT));
      std::vector<std::string> objects;
      const auto collect = [](hid_t, const char* name, const H5L_info_t* link, void* list) -> herr_t {
        if (link->type == H5L_TYPE_HARD) static_cast<std::vector<std::string>*>(list)->emplace_back(name);
        return 0;
      };
      checked(H5Lvisit(*file_, H5_INDEX_NAME, H5_ITER_INC, collect, &objects));
      for (const std::string& name : objects) {
        const Handle object(H5Oopen(*file_, name.c_str(), H5P_DEFAULT));
        if (H5Iget_type(object) == H5I_DATASET) list_fields(name, Handle(H5Dget_type(object)));
      }
    });
    if (keys_.empty()) keys_ = all_keys_;
  }

  Array open(const std::string& key) const override {
    const Field& field = fields_.at(key);
    Array array{fmt::format("{} (array {})", name_, key),
                {field.encoding, {}},
                {},
                field.is_string() ? sizeof(int64_t) : record_bytes_.at(field.dataset)};
    naming_the_file([&] {
      const Handle dataset(H5Dopen2(*file_, field.dataset.c_str(), H5P_DEFAULT));
      const Handle space(H5Dget_space(dataset));
      std::vector<hsize_t> sizes(checked(H5Sget_simple_extent_ndims(space)));
      checked(H5Sget_simple_extent_dims(space, sizes.data(), nullptr));
      const Shape& shape = array.header.shape = Shape(sizes.begin(), sizes.end());
      if (shape.empty() || std::ranges::min(shape) < 1) return;
      if (static_cast<size_t>(element_count(shape)) > host_memory_bytes() / array.stride)
        refuse("{} of shape {} outgrows this host's memory; save it as .npy, which is mapped", array.name,
               to_text(shape));
      const std::string& unit = field.is_string() ? key : field.dataset;
      const auto blob = store_.fetch(name_ + '\0' + unit, array.name, [&](const HostStore::Append& append) {
        if (field.is_string()) return read_strings(key, dataset, sizes, append);
        read_records(field.dataset, dataset, sizes, append);
      });
      array.data = {blob.data, blob.data.get() + blob.bytes - element_count(shape) * array.stride + field.offset};
    });
    array.header.holds_pixels = field.encoding.is_byte() && array.header.shape.size() == 4 && !is_field(key);
    return array;
  }

  bool is_field(const std::string& key) const override { return fields_.at(key).dataset != key; }

 private:
  struct Field {
    std::string dataset;
    Encoding encoding;
    size_t offset;  // in a record that has only the fields of a fixed size, without gaps

    bool is_string() const { return encoding.kind == Encoding::Kind::distant_utf8; }
  };

  void naming_the_file(const std::function<void()>& work) const {
    try {
      work();
    } catch (const std::domain_error& error) {
      refuse("cannot read {} as HDF5: {}; copy it again, or save it with no compression or gzip", name_, error.what());
    }
  }

  void list_fields(const std::string& dataset, hid_t type) {
    const auto add = [&](const std::string& key, hid_t part) {
      const std::optional<Encoding> encoding = encoding_of(part);
      if (!encoding) return;
      all_keys_.push_back(key);
      Field& field = fields_[key] = {dataset, *encoding, 0};
      if (field.is_string()) return;
      size_t& bytes = record_bytes_[dataset];
      keys_.push_back(key);
      field.offset = std::exchange(bytes, bytes + encoding->bytes);
    };
    if (checked(H5Tget_class(type)) != H5T_COMPOUND) return add(dataset, type);
    for (int member = 0; member < checked(H5Tget_nmembers(type)); ++member) {
      const LibraryText name(H5Tget_member_name(type, member));
      checked(name ? 0 : -1);
      add(dataset + "/" + name.get(), Handle(H5Tget_member_type(type, member)));
    }
  }

  void add_member(hid_t wanted, hid_t stored, const std::string& key) const {
    const Field& field = fields_.at(key);
    const char* member = &key[field.dataset.size() + 1];
    const Handle type(H5Tget_member_type(stored, checked(H5Tget_member_index(stored, member))));
    checked(H5Tinsert(wanted, member, field.offset, type));
  }

  // All fields at once, since a compressed chunk holds them all. Values keep the file's encoding.
  void read_records(const std::string& name, hid_t dataset, const std::vector<hsize_t>& sizes,
                    const HostStore::Append& append) const {
    const Handle stored(H5Dget_type(dataset));
    const bool is_compound = !fields_.contains(name);
    const Handle wanted(is_compound ? H5Tcreate(H5T_COMPOUND, record_bytes_.at(name)) : H5Tcopy(stored));
    for (const auto& [key, field] : fields_) {
      if (is_compound && field.dataset == name && !field.is_string()) add_member(wanted, stored, key);
    }

    read_slabs(dataset, wanted, sizes, append);
  }

  // The texts, each with a zero, and then each one's distance from the number that stands for it.
  void read_strings(const std::string& key, hid_t dataset, const std::vector<hsize_t>& sizes,
                    const HostStore::Append& append) const {
    const Handle stored(H5Dget_type(dataset));
    const Handle wanted(is_field(key) ? H5Tcreate(H5T_COMPOUND, sizeof(char*)) : H5Tcopy(stored));
    if (is_field(key)) add_member(wanted, stored, key);
    std::vector<int64_t> distances;
    int64_t end = 0;
    read_slabs(dataset, wanted, sizes, [&](std::span<const std::byte> pointers) {
      std::vector<LibraryText> texts;
      texts.reserve(pointers.size() / sizeof(char*));
      for (size_t at = 0; at < pointers.size(); at += sizeof(char*)) texts.emplace_back(read_as<char*>(&pointers[at]));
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

  HostStore& store_;
  std::optional<Handle> file_;
  std::map<std::string, Field> fields_;
  std::map<std::string, size_t> record_bytes_;
};

}  // namespace

std::unique_ptr<Archive> open_hdf5(const std::filesystem::path& path, HostStore& store) {
  return std::make_unique<Hdf5>(path, store);
}

}  // namespace lockstep

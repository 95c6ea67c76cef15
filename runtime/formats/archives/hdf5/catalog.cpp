#include "runtime/formats/archives/hdf5/catalog.hpp"

#include <algorithm>
#include <deque>
#include <tuple>

#include "kernels/core/error.hpp"
#include "kernels/system/read_errors.hpp"
#include "runtime/formats/archives/hdf5/types.hpp"

namespace lockstep::hdf5 {
namespace {

using Use = ArchiveEntry::Use;

// In the order of their names, and with whether each is a hard link.
std::vector<std::pair<std::string, bool>> links_in(hid_t group) {
  std::vector<std::pair<std::string, bool>> links;
  const auto collect = [](hid_t, const char* name, const H5L_info_t* link, void* list) -> herr_t {
    static_cast<decltype(links)*>(list)->emplace_back(name, link->type == H5L_TYPE_HARD);
    return 0;
  };
  checked(H5Literate(group, H5_INDEX_NAME, H5_ITER_INC, nullptr, collect, &links));
  return links;
}

// Of a link that leads nowhere.
std::string target_of(hid_t group, const std::string& name) {
  H5L_info_t link{};
  checked(H5Lget_info(group, name.c_str(), &link, H5P_DEFAULT));
  std::vector<char> value(link.u.val_size + 1);
  checked(H5Lget_val(group, name.c_str(), value.data(), link.u.val_size, H5P_DEFAULT));
  if (link.type != H5L_TYPE_EXTERNAL) return fmt::format("'{}'", value.data());
  const char* file = nullptr;
  const char* path = nullptr;
  checked(H5Lunpack_elink_val(value.data(), link.u.val_size, nullptr, &file, &path));
  try {
    // The library tries several places, and tells only why the last one failed.
    if (const auto found = locate(group, file, "HDF5_EXT_PREFIX")) open_file(*found);
  } catch (const Error& error) {
    fail_if_transient(file, error.error_number);
  }
  return fmt::format("'{}' in {}", path, file);
}

// What a variable of MATLAB's holds, if that is not a full array of numbers or a structure.
std::string matlab_obstacle(hid_t object, const std::string& kind) {
  if (has_attribute(object, "MATLAB_sparse")) return "a sparse matrix";
  if (has_attribute(object, "MATLAB_empty")) return "an empty array";
  const bool is_plain = kind == "double" || kind == "single" || kind == "logical" || kind == "struct" ||
                        kind.starts_with("int") || kind.starts_with("uint");
  return is_plain ? "" : fmt::format("MATLAB's class {}", kind);
}

// MATLAB saves its axes in the opposite order, and has no array of fewer than two.
void see_as_in_matlab(Dataset& dataset) {
  Shape& shape = dataset.shape;
  dataset.is_reversed = shape.size() > 2 || (shape.size() == 2 && shape[1] > 1);
  if (dataset.is_reversed) std::ranges::reverse(shape);
  if (shape.size() == 2) {
    while (!shape.empty() && shape.back() == 1) shape.pop_back();
  }
}

class Walk {
 public:
  Walk(hid_t file, bool is_format_1) : file_(file), is_format_1_(is_format_1) {}

  // Hard links come first, so that an object is known by its own name.
  Catalog run() {
    visit(open_object(file_, "/"), "");
    for (; !links_.empty(); links_.pop_front()) {
      const std::string key = links_.front();
      if (const std::optional<Handle> object = find_object(file_, key)) {
        visit(*object, key);
      } else {
        const std::string target = target_of(open_object(file_, parent_of(key) + "."), leaf_of(key));
        catalog_.entries.push_back(
            {key, Use::broken,
             fmt::format("is a link to {}, which is missing or cannot be opened; restore it", target)});
      }
    }
    for (const bool of_groups : {false, true}) add_second_names(of_groups);
    return std::move(catalog_);
  }

 private:
  struct SecondName {
    std::string key, original;
    bool is_group;
  };

  void visit(hid_t object, const std::string& key) {
    const bool is_group = H5Iget_type(object) == H5I_GROUP;
    if (!is_group && H5Iget_type(object) != H5I_DATASET) return;
    H5G_stat_t status{};
    checked(H5Gget_objinfo(object, ".", true, &status));
    const auto [known, is_new] = keys_.emplace(std::tuple(real_file_of(object), status.objno[0], status.objno[1]), key);
    if (!is_new && !is_format_1_) return second_names_.push_back({key, known->second, is_group});
    if (!is_new && is_group) return;

    const std::string matlab_class = is_format_1_ ? "" : text_attribute(object, "MATLAB_class");
    const std::string obstacle = matlab_class.empty() ? "" : matlab_obstacle(object, matlab_class);
    if (!obstacle.empty()) return catalog_.entries.push_back(ArchiveEntry::of(key, {}, {.obstacle = obstacle}));
    if (!is_group) return add_dataset(object, key, !matlab_class.empty());
    if (!is_format_1_ && has_attribute(object, "pandas_type")) add_pandas_columns(catalog_, object, key);
    visit_members(object, key);
  }

  void visit_members(hid_t group, const std::string& key) {
    // Below a frame there may be others, and whatever else is there belongs to it.
    const bool is_frame = !is_format_1_ && has_attribute(group, "pandas_type");
    for (const auto& [name, is_hard] : links_in(group)) {
      if (!is_format_1_ && is_bookkeeping(group, name)) continue;
      if (is_hard) {
        const Handle member = open_object(group, name);
        if (!is_frame || has_attribute(member, "pandas_type")) visit(member, key_in(key, name));
      } else if (!is_format_1_) {
        links_.push_back(key_in(key, name));
      }
    }
  }

  // The contents of MATLAB's cells and objects, and the indexes of PyTables.
  static bool is_bookkeeping(hid_t group, const std::string& name) {
    return name == "#refs#" || name == "#subsystem#" || (name.starts_with("_i_") && has_attribute(group, "CLASS"));
  }

  void add_dataset(hid_t object, const std::string& key, bool is_from_matlab) {
    const Handle type(H5Dget_type(object));
    Dataset dataset{key, shape_of(object), H5Tget_size(type)};
    if (is_from_matlab) see_as_in_matlab(dataset);
    for (Field field : fields_of(type)) {
      if (is_format_1_) field.may_be_pixels = field.encoding.is_byte();
      if (!is_format_1_ || (field.shape.empty() && !is_nested(type, field)))
        catalog_.add(ArchiveEntry::of(key, dataset.shape, field), dataset);
    }
  }

  static bool is_nested(hid_t type, const Field& field) {
    return !field.name.empty() && H5Tget_member_index(type, field.name.c_str()) < 0;
  }

  void add_second_names(bool of_groups) {
    const std::vector<ArchiveEntry> known = catalog_.entries;
    for (const SecondName& name : second_names_) {
      if (name.is_group != of_groups) continue;
      const auto renamed = [&](const std::string& key) {
        return name.original.empty() ? key_in(name.key, key) : name.key + key.substr(name.original.size());
      };
      for (const ArchiveEntry& entry : known) {
        if (!entry.is_within(name.original)) continue;
        ArchiveEntry& again = catalog_.entries.emplace_back(entry);
        again.original = entry.identity();
        again.key = renamed(entry.key);
        if (entry.records.size() >= name.original.size()) again.records = renamed(entry.records);
      }
    }
  }

  const std::string& real_file_of(hid_t object) {
    const std::filesystem::path path = file_of(object);
    std::string& real = real_files_[path];
    if (real.empty()) real = std::filesystem::weakly_canonical(path);
    return real;
  }

  hid_t file_;
  bool is_format_1_;
  Catalog catalog_;
  std::deque<std::string> links_;  // soft and external ones, yet to be followed
  std::vector<SecondName> second_names_;
  std::map<std::tuple<std::string, unsigned long, unsigned long>, std::string> keys_;  // by file and address
  std::map<std::filesystem::path, std::string> real_files_;
};

}  // namespace

Catalog catalog_of(hid_t file, bool is_format_1) { return Walk(file, is_format_1).run(); }

}  // namespace lockstep::hdf5

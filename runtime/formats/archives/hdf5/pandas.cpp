// The frames and series of pandas's to_hdf. It pickles some names and values, and those are never unpickled.
#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/formats/archives/hdf5/catalog.hpp"
#include "runtime/formats/archives/hdf5/filters.hpp"
#include "runtime/formats/archives/hdf5/types.hpp"

namespace lockstep::hdf5 {
namespace {

using Use = ArchiveEntry::Use;

constexpr const char* kAdvice = "save the frame with to_hdf(..., format='table', data_columns=True)";

// Empty for the pickled None.
std::string name_in(hid_t object) {
  const std::string name = text_attribute(object, "name");
  return name == "N." ? "" : name;
}

// The labels of columns, which are text or whole numbers. Empty if they are pickled or have several levels.
std::vector<std::string> read_labels(hid_t group, const std::string& name) {
  const std::optional<Handle> dataset = find_object(group, name);
  if (!dataset) return {};
  const Handle type(H5Dget_type(*dataset));
  const Shape shape = shape_of(*dataset);
  const std::vector<Field> fields = fields_of(type);
  if (shape.size() != 1 || fields.size() != 1 || !is_fixed(fields[0])) return {};
  load_filters(*dataset, file_of(group).string());
  const size_t size = H5Tget_size(type);
  std::vector<std::byte> bytes(element_count(Shape{shape[0], static_cast<int64_t>(size)}));
  checked(H5Dread(*dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, bytes.data()));
  std::vector<std::string> labels;
  for (size_t at = 0; at < bytes.size(); at += size) labels.push_back(fields[0].encoding.text(&bytes[at]));
  return labels;
}

class Frame {
 public:
  Frame(Catalog& catalog, hid_t group, std::string key)
      : catalog_(catalog), group_(group), key_(std::move(key)), first_(catalog.entries.size()) {}

  // Columns of one type lie side by side in a block.
  void add_blocks() {
    std::map<std::string, size_t> places;
    for (const std::string& label : read_labels(group_, "axis0")) places.emplace(label, places.size());
    if (places.empty())
      return add_broken("axis0", "has names of columns that only Python can read; give each a plain string");
    for (int block = 0;; ++block) {
      const std::vector<std::string> labels = read_labels(group_, fmt::format("block{}_items", block));
      if (labels.empty()) break;
      add_values(fmt::format("block{}_values", block), labels);
    }
    std::stable_sort(catalog_.entries.begin() + static_cast<ptrdiff_t>(first_), catalog_.entries.end(),
                     [&](const auto& a, const auto& b) { return places[a.field.name] < places[b.field.name]; });
    if (catalog_.entries.size() - first_ < places.size())
      add_broken("axis0", fmt::format("names columns that only Python can read; {}", kAdvice));
    add_index("axis1");
  }

  void add_series() {
    const std::string name = name_in(group_);
    add_values("values", {name.empty() ? "values" : name});
    add_index("index");
  }

  void add_table() {
    if (text_attribute(group_, "table_type").find("multi") != std::string::npos)
      return add_broken("table", "has an index of several levels; save the frame after reset_index()");
    const Handle table = open_object(group_, "table");
    const Handle type(H5Dget_type(table));
    const Dataset dataset{key_in(key_, "table"), shape_of(table), H5Tget_size(type)};
    for (Field field : fields_of(type)) {
      if (field.name.starts_with("values_block_")) {
        add_broken(field.name, fmt::format("holds columns whose names pandas has pickled; {}", kAdvice));
      } else if (text_attribute(table, field.name + "_meta") == "category") {
        add_broken(field.name, "holds the codes of categories, which differ from file to file; convert it with astype");
      } else {
        field.obstacle = obstacle_of(text_attribute(table, field.name + "_dtype"), field);
        add_column(dataset, field, field.name == "index");
      }
    }
  }

 private:
  // Times are whole numbers in a unit that differs from file to file.
  static std::string obstacle_of(const std::string& pandas_type, const Field& field) {
    return pandas_type.starts_with("datetime") || pandas_type.starts_with("timedelta") ? "times" : field.obstacle;
  }

  void add_values(const std::string& name, const std::vector<std::string>& labels, bool is_index = false) {
    const Handle values = open_object(group_, name);
    const Handle type(H5Dget_type(values));
    const Shape shape = shape_of(values);
    const std::vector<Field> fields = fields_of(type);
    const bool is_pickled = has_attribute(values, "PSEUDOATOM");
    const bool is_plain = fields.size() == 1 && fields[0].shape.empty() && !shape.empty() &&
                          !has_attribute(values, "shape") &&  // which marks an empty block
                          element_count(std::span(shape).subspan(1)) == std::ssize(labels);
    for (size_t column = 0; column < labels.size(); ++column) {
      Field field = is_plain ? fields[0] : Field{.obstacle = "values of a special kind"};
      field.obstacle = obstacle_of(text_attribute(values, "value_type"), field);
      field.nest(labels[column], column * H5Tget_size(type));
      add_column({key_in(key_, name), {shape.empty() ? 0 : shape[0]}, labels.size() * H5Tget_size(type)}, field,
                 is_index);
      if (!is_pickled) continue;
      catalog_.entries.back().use = Use::unreadable;
      catalog_.entries.back().remark =
          fmt::format("holds text or objects that pandas has pickled; to use it, {}", kAdvice);
    }
  }

  void add_index(const std::string& name) {
    const std::optional<Handle> index = find_object(group_, name);
    const std::string label = index && !name_in(*index).empty() ? name_in(*index) : "index";
    const std::string key = key_in(key_, label);
    if (std::ranges::count(catalog_.entries, key, &ArchiveEntry::key) > 0) return;
    if (index) return add_values(name, {label}, true);
    catalog_.entries.push_back({key, Use::unreadable, "has several levels; reset_index() makes them columns"});
  }

  void add_column(const Dataset& dataset, const Field& field, bool is_index) {
    ArchiveEntry entry = ArchiveEntry::of(key_, dataset.shape, field);
    entry.is_column = true;
    if (is_index && entry.use == Use::taken) {
      entry.use = Use::by_name;
      entry.remark = "is the frame's index";
    }
    catalog_.add(entry, dataset);
  }

  void add_broken(const std::string& name, const std::string& remark) {
    catalog_.entries.push_back({key_in(key_, name), Use::broken, remark, key_, {}, {name}, "", true});
  }

  Catalog& catalog_;
  hid_t group_;
  std::string key_;
  size_t first_;
};

}  // namespace

void add_pandas_columns(Catalog& catalog, hid_t group, const std::string& key) {
  const std::string kind = text_attribute(group, "pandas_type");
  Frame frame(catalog, group, key);
  if (kind.ends_with("_table")) return frame.add_table();
  kind == "series" ? frame.add_series() : frame.add_blocks();
}

}  // namespace lockstep::hdf5

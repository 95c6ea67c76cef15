#include "runtime/data/pieces.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/core/error.hpp"
#include "runtime/data/array_file.hpp"
#include "runtime/data/image_folder.hpp"
#include "runtime/data/labels.hpp"
#include "runtime/data/views.hpp"
#include "runtime/formats/archive.hpp"
#include "runtime/formats/names.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

template <class Items, class Item>
bool has(const Items& items, const Item& item) {
  return std::ranges::find(items, item) != items.end();
}

bool takes(const Source& source, size_t role, const fs::path& file) { return has((source.*kRoles[role]).files, file); }

// The same features in another order take the order of training.
Names in_training_order(const Names& names, const Names& trained) {
  if (names.size() != trained.size() || names == trained) return names;
  Names ordered;
  for (const std::string& feature : trained) {
    const auto matches = [&](const std::string& name) { return is_same_name(leaf_of(name), leaf_of(feature)); };
    if (std::ranges::count_if(names, matches) != 1) return names;
    ordered.push_back(*std::ranges::find_if(names, matches));
  }
  return ordered;
}

// Where this table or the training's has no header, columns can only be told by their places.
size_t place_as_in_training(const TableReader& table, const Schema& schema, const std::string& name) {
  for (const Names* layout : {&schema.columns, &schema.features}) {
    if (layout->size() == table.width() && has(*layout, name))
      return std::ranges::find(*layout, name) - layout->begin();
  }
  refuse(
      "{} has {} columns, which cannot be matched by name, since {} no header; give it the {} columns of training, or "
      "just the {} features",
      table.name(), table.width(), schema.has_header ? "it has" : "the training table had", schema.columns.size(),
      schema.features.size());
}

RoleColumns choose_columns(const TableReader& table, const fs::path& file, const Source& source, const Schema& schema,
                           Names& notes) {
  const TableLayout& layout = table.layout();
  const auto find = [&](const std::string& name) {
    const bool is_placed = !layout.has_header && schema.has_header && has(schema.columns, name);
    return is_placed ? place_as_in_training(table, schema, name) : table.find(name);
  };
  RoleColumns columns;
  std::vector<bool> is_taken(table.width());
  for (size_t role = 0; role < kRoles.size(); ++role) {
    if (!takes(source, role, file)) continue;
    const Names& names = (source.*kRoles[role]).names;
    for (const std::string& name : role == kInput ? in_training_order(names, schema.features) : names)
      is_taken[columns[role].emplace_back(find(name))] = true;
  }
  for (size_t role = 0; role < kRoles.size(); ++role) {
    if (!takes(source, role, file) || !columns[role].empty()) continue;
    if (role == kInput && !schema.features.empty()) {
      const bool by_name = schema.columns.empty() || (layout.has_header && schema.has_header);
      for (const std::string& name : schema.features)
        columns[role].push_back(by_name ? table.find(schema.columns.empty() ? leaf_of(name) : name)
                                        : place_as_in_training(table, schema, name));
      continue;
    }
    for (const std::string& name : role == kInput ? source.ignore : Names{}) is_taken[find(name)] = true;
    for (size_t i = 0; i < table.width(); ++i) {
      if (is_taken[i]) continue;
      if (layout.names[i].empty()) {
        notes.push_back(fmt::format("{}: column {} has no name, like a row index, and is left out", table.name(), i));
      } else {
        columns[role].push_back(table.find(layout.names[i]));  // which refuses a name that comes twice
      }
    }
    if (columns[role].empty()) refuse("{} has no columns left for the {}", table.name(), kRoleNames[role]);
  }
  return columns;
}

Piece open_table_piece(const fs::path& file, const Source& source, const ReadOptions& options, Schema& schema,
                       HostStore& store) {
  TableReader table = open_table(file, source, options.dialect, schema);
  const TableLayout& layout = table.layout();
  Names notes;
  if (layout.title_rows > 0)
    notes.push_back(fmt::format("{}: skipped a title of {} row(s)", table.name(), layout.title_rows));
  const RoleColumns columns = choose_columns(table, file, source, schema, notes);
  if (!columns[kInput].empty() && schema.features.empty()) {
    schema.columns = layout.names;
    schema.has_header = layout.has_header;
    for (const size_t column : columns[kInput]) schema.features.push_back(layout.names[column]);
  }
  for (size_t role = 0; role < kRoles.size(); ++role) {
    if (options.missing.action == Missing::Action::drop && source.*kRoles[role] && columns[role].empty())
      refuse("rows of {} cannot be dropped, since their {} is in another file; join the files", table.name(),
             kRoleNames[role]);
  }
  Piece piece = load_table(table, columns, options.missing, !schema.classes.empty(), store);
  piece.notes.insert(piece.notes.begin(), notes.begin(), notes.end());
  return piece;
}

void give(Piece& piece, size_t role, Array array, const Schema& schema) {
  const Targets given =
      role == kTarget ? Targets::of(std::move(array), schema.classes) : Targets{column_of(std::move(array))};
  piece.set.*kRoleColumns[role] = given.column;
  if (role == kTarget) piece.labels = given.labels;
}

// The fields of records, or the whole file, leave out `taken` keys and a mask of valid steps.
Names choose_keys(const Archive& archive, const Names& names, const Names& taken) {
  Names keys;
  const auto add_free = [&](const Names& candidates) {
    std::ranges::copy_if(candidates, std::back_inserter(keys),
                         [&](const std::string& key) { return leaf_of(key) != "valid" && !has(taken, key); });
  };
  if (names.empty()) add_free(archive.keys());
  for (const std::string& name : names) {
    const Names found = archive.expand(name);
    if (found.size() == 1) {
      keys.push_back(found[0]);
    } else {
      add_free(found);
    }
  }
  return keys;
}

// The `valid` beside the input's `key`, if it has a flag for each step.
ColumnPtr mask_beside(const Archive& archive, const std::string& key, const Shape& input) {
  const std::string name = parent_of(key) + "valid";
  if (input.size() < 2 || name == key || !has(archive.keys(), name)) return nullptr;
  const Array mask = archive.open(name);
  const bool holds_flags = archive.is_field(name) || mask.header.encoding.bytes == 1;
  return holds_flags && mask.header.shape == Shape{input[0], input[1]} ? column_of(mask) : nullptr;
}

Piece open_archive_piece(const fs::path& file, const Source& source, Schema& schema, HostStore& store) {
  const auto archive = open_archive(file, store);
  Piece piece;
  Names taken;
  for (const std::string& name : takes(source, kInput, file) ? source.ignore : Names{}) {
    const auto is_named = [&](const std::string& key) { return leaf_of(key) == name; };
    if (std::ranges::any_of(archive->all_keys(), is_named)) {
      std::ranges::copy_if(archive->keys(), std::back_inserter(taken), is_named);
    } else {
      std::ranges::copy(archive->expand(name), std::back_inserter(taken));
    }
  }
  for (size_t role = kRoles.size(); role-- > 0;) {  // the input last, since it takes what is left
    if (!takes(source, role, file)) continue;
    Names names = (source.*kRoles[role]).names;
    if (role == kInput && names.empty() && archive->keys().size() > 1) names = schema.features;
    Names keys = choose_keys(*archive, names, taken);
    if (keys.empty() || (names.empty() && role != kInput && keys.size() > 1))
      refuse("{} holds {}; name the key of the {}", file.string(), listed(archive->keys()), kRoleNames[role]);
    if (role == kInput) keys = in_training_order(keys, schema.features);
    taken.insert(taken.end(), keys.begin(), keys.end());

    if (keys.size() == 1 && !(role == kInput && archive->is_field(keys[0]))) {
      give(piece, role, archive->open(keys[0]), schema);
    } else {
      std::vector<ColumnPtr> features;
      for (const std::string& key : keys) features.push_back(column_of(archive->open(key)));
      piece.set.*kRoleColumns[role] = stack(features, fmt::format("{} (arrays {})", file.string(), listed(keys)));
    }
    if (role != kInput) continue;
    if (schema.features.empty()) schema.features = keys;
    if (!source.length) piece.set.length = mask_beside(*archive, keys[0], piece.set.input->format().shape);
  }
  return piece;
}

Piece open_image_piece(const fs::path& path, const Source& source, const ReadOptions& options) {
  for (size_t role = 0; role < kRoles.size(); ++role) {
    if (takes(source, role, path) && (role != kInput || !source.input.names.empty()))
      refuse("{} stands for images, which have no columns; give the {} as a file of its own", path.string(),
             kRoleNames[role]);
  }
  return open_images(path, options.images, source.has_class_folders && !source.target && !source.label);
}

}  // namespace

TableReader open_table(const fs::path& file, const Source& source, const Dialect& dialect, const Schema& schema) {
  Names expected = schema.has_header ? schema.features : Names{};
  for (const auto role : kRoles)
    expected.insert(expected.end(), (source.*role).names.begin(), (source.*role).names.end());
  // A number may stand for a column's place, and would match a value in a row of data.
  std::erase_if(expected, [](const std::string& name) { return name.empty() || !std::isnan(parse_number(name)); });
  return {file, dialect, expected};
}

Piece open_piece(const fs::path& file, const Source& source, const ReadOptions& options, Schema& schema,
                 HostStore& store) {
  if (is_image_path(file)) return open_image_piece(file, source, options);
  const FileKind kind = kind_of_file(file);
  if (kind == FileKind::table) return open_table_piece(file, source, options, schema, store);
  if (kind != FileKind::array) return open_archive_piece(file, source, schema, store);
  Piece piece;
  const Array array = Array::of_file(file);
  for (size_t role = 0; role < kRoles.size(); ++role) {
    if (!takes(source, role, file)) continue;
    if (const Names& names = (source.*kRoles[role]).names; !names.empty())
      refuse("{} is a single array, and has no {}; give the {} as a file of its own", array.name, listed(names),
             kRoleNames[role]);
    give(piece, role, array, schema);
  }
  return piece;
}

}  // namespace lockstep

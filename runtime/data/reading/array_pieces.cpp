// Opens each role's arrays in a file of one or several.
#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/data/columns/array_file.hpp"
#include "runtime/data/columns/field_column.hpp"
#include "runtime/data/images/image_arrays.hpp"
#include "runtime/data/labels/categories.hpp"
#include "runtime/data/labels/keys.hpp"
#include "runtime/data/labels/labels.hpp"
#include "runtime/data/reading/array_roles.hpp"
#include "runtime/data/reading/pieces.hpp"
#include "runtime/formats/words/names.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

void give(Piece& piece, size_t role, Array array, const Schema& schema) {
  if (role == kFold) {
    piece.set.fold = column_of_keys(array);
    return;
  }
  if (role != kInput && schema.format > 1) array.header.holds_pixels = false;
  const Targets given =
      role == kTarget ? Targets::of(std::move(array), schema.classes) : Targets{column_of(std::move(array))};
  piece.set.*kRoleColumns[role] = given.column;
  if (role == kTarget) piece.labels = given.labels;
}

// How many leading axes the arrays `keys` share. Further ones, within fields, become features, unless the set is one of
// sequences and the arrays are all alike.
size_t shared_rank(const Archive& archive, const Names& keys, bool has_steps) {
  const ArchiveEntry& first = archive.at(keys[0]);
  const auto is_alike = [&](const std::string& key) { return archive.at(key).shape() == first.shape(); };
  const bool are_steps = has_steps && first.shape().size() == 2 && std::ranges::all_of(keys, is_alike);
  const auto shape_of = [&](const ArchiveEntry& entry) {
    return entry.is_field() && !are_steps ? entry.records_shape : entry.shape();
  };
  for (const std::string& key : keys) {
    if (shape_of(archive.at(key)) == shape_of(first)) continue;
    refuse("{0} (array {1}) has shape {2}, but {0} (array {3}) has {4}; name arrays of one shape", archive.name(), key,
           to_text(shape_of(archive.at(key))), first.key, to_text(shape_of(first)));
  }
  return shape_of(first).size();
}

Piece piece_of(const DefinedArrays& defined, const fs::path& file, const Source& source, const Windowing& window,
               Schema& schema) {
  const Archive& archive = defined.archive();
  const ArrayRoles roles = choose_arrays(defined, source, schema, window);
  const bool has_steps = source.length || schema.has_lengths || !roles.keys[kLength].empty();
  Names all;
  std::array<size_t, kRoles.size()> ranks{};
  for (size_t role = 0; role < kRoles.size(); ++role) {
    for (const std::string& key : roles.keys[role]) archive.check_readable(all.emplace_back(key));
    if (!roles.keys[role].empty()) ranks[role] = shared_rank(archive, roles.keys[role], has_steps);
  }
  const std::vector<Array> arrays = archive.open_all(all);
  if (schema.features.empty() && !roles.keys[kInput].empty()) {
    schema.features = roles.keys[kInput];
    schema.case_twins = case_twins_in(archive);
    drop_categories_of_others(schema);
  }

  Piece piece{.notes = roles.notes};
  auto next = arrays.begin();
  for (size_t role = 0; role < kRoles.size(); next += std::ssize(roles.keys[role++])) {
    const Names& keys = roles.keys[role];
    if (keys.empty()) continue;
    const ArchiveEntry& first = archive.at(keys[0]);
    if (role == kInput && !schema.categories.empty() && keys.size() == schema.features.size()) {
      piece.set.input = stack_with_categories({next, next + std::ssize(keys)}, schema, file.string());
    } else if (keys.size() == 1 && !(role == kInput && first.is_field() && first.field.shape.empty())) {
      give(piece, role, *next, schema);
    } else {
      const ColumnPtr stacked = as_features({next, next + std::ssize(keys)}, ranks[role],
                                            fmt::format("{} (arrays {})", file.string(), listed(keys)));
      const bool are_planes = ranks[role] == 3 && schema.format > 1;
      piece.set.*kRoleColumns[role] = are_planes ? with_channels_first(stacked) : stacked;
    }
  }
  if (!takes(source, kInput, file)) return piece;
  const auto keys_in = [&](const std::string& name) {
    return name.empty() ? nullptr : column_of_keys(archive.open(archive.expand(name)[0]));
  };
  piece.series = keys_in(window.by);
  piece.time = keys_in(window.time.value_or(""));
  return piece;
}

// Before rows are picked from them by number.
void check_rows_match(const Piece& piece, const std::string& file) {
  const DataSet& set = piece.set;
  for (const ColumnPtr& column : {set.input, set.target, set.weight, set.length, set.fold, piece.series, piece.time}) {
    if (column && column->examples() != piece.rows())
      refuse("{} has {} examples, but other arrays of {} have {}; they must match row for row", column->name(),
             column->examples(), file, piece.rows());
  }
}

}  // namespace

std::vector<Piece> open_archive_pieces(const fs::path& file, const std::vector<FileUse>& uses,
                                       const ReadOptions& options, HostStore& store) {
  const DefinedArrays arrays(file, options, uses[0].schema->format == 1, store);
  const std::vector<Fate> fates = arrays.fates();
  std::vector<Piece> pieces;
  for (const auto& [source, schema] : uses) {
    Piece& piece = pieces.emplace_back(piece_of(arrays, file, source, options.window, *schema));
    piece.fates = fates;
    piece.faults = arrays.faults();
    if (options.selection || options.window) check_rows_match(piece, file.string());
  }
  return pieces;
}

Piece open_array_piece(const fs::path& file, const Source& source, const Schema& schema) {
  Piece piece;
  const Array array = Array::of_file(file);
  for (size_t role = 0; role < kRoles.size(); ++role) {
    if (!takes(source, role, file)) continue;
    if (role == kFold)
      refuse("{} is a single array, and has no {} for data.folds.by; save both in one .npz file", array.name,
             listed(source.fold.names));
    if (const Names& names = (source.*kRoles[role]).names; !names.empty())
      refuse("{} is a single array, and has no {}; give the {} as a file of its own", array.name, listed(names),
             kRoleNames[role]);
    give(piece, role, array, schema);
  }
  return piece;
}

}  // namespace lockstep

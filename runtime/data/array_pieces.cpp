// Finds each role's arrays in a file of one or several.
#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/data/array_file.hpp"
#include "runtime/data/labels.hpp"
#include "runtime/data/pieces.hpp"
#include "runtime/data/views.hpp"
#include "runtime/formats/archive.hpp"
#include "runtime/formats/names.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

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

}  // namespace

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

Piece open_array_piece(const fs::path& file, const Source& source, const Schema& schema) {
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

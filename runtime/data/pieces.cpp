#include "runtime/data/pieces.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/data/image_folder.hpp"
#include "runtime/formats/archive.hpp"
#include "runtime/formats/names.hpp"

namespace lockstep {
namespace {

namespace fs = std::filesystem;

Piece open_image_piece(const fs::path& path, const Source& source, const ReadOptions& options) {
  for (size_t role = 0; role < kRoles.size(); ++role) {
    if (takes(source, role, path) && (role != kInput || !source.input.names.empty()))
      refuse("{} stands for images, which have no columns; give the {} as a file of its own", path.string(),
             kRoleNames[role]);
  }
  return open_images(path, options.images, source.has_class_folders && !source.target && !source.label);
}

}  // namespace

bool takes(const Source& source, size_t role, const fs::path& file) { return has((source.*kRoles[role]).files, file); }

Names in_training_order(const Names& names, const Names& trained) {
  if (names.size() != trained.size() || names == trained) return names;
  if (std::ranges::is_permutation(names, trained)) return trained;
  Names ordered;
  for (const std::string& feature : trained) {
    const auto matches = [&](const std::string& name) { return is_same_name(leaf_of(name), leaf_of(feature)); };
    if (std::ranges::count_if(names, matches) != 1) return names;
    ordered.push_back(*std::ranges::find_if(names, matches));
  }
  return ordered;
}

Piece open_piece(const fs::path& file, const Source& source, const ReadOptions& options, Schema& schema,
                 HostStore& store) {
  if (is_image_path(file)) return open_image_piece(file, source, options);
  const FileKind kind = kind_of_file(file);
  if (kind == FileKind::table) return open_table_piece(file, source, options, schema, store);
  return kind == FileKind::array ? open_array_piece(file, source, schema)
                                 : open_archive_piece(file, source, schema, store);
}

}  // namespace lockstep

// Finds the images below a folder, and their classes.
#pragma once

#include "runtime/data/tables/table_file.hpp"
#include "runtime/formats/arrays/row_writer.hpp"

namespace lockstep {

enum class SetKind { train, valid, test };
// The set that a folder of this name usually holds, if any.
std::optional<SetKind> set_named(const std::string& name);

// A folder, or a file that is named like an image.
bool is_image_path(const std::filesystem::path& path);

// The images in sorted order. With `wants_classes`, each folder in `path` that holds any is a label, and the
// others are listed.
Piece open_images(const std::filesystem::path& path, const ReadOptions& options, const Schema& schema,
                  bool wants_classes);

// A column `file` with the path of each example of `images`.
KeptColumns file_names_of(const ColumnPtr& images);

}  // namespace lockstep

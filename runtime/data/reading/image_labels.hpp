// Pairs image files with the rows of a table, by the column that names them, or with masks, by their own names.
#pragma once

#include "runtime/data/tables/table_file.hpp"

namespace lockstep {

// As open_piece, for a file that gives other roles to the image files in `images`: with a row for each, in their order.
// Arrays that come without names are in that order already.
Piece open_piece_for_images(const std::filesystem::path& file, const Column& images, Source source, ReadOptions options,
                            Schema& schema, HostStore& store);

}  // namespace lockstep

// data.window: finds the windows that a set's rows give.
#pragma once

#include "runtime/data/tables/table_file.hpp"

namespace lockstep {

// `set` has an example for each row that the `files` have kept, in turn. Windows come in the order of their last rows.
// None spans two files, two series, or a row that is left out.
DataSet cut_into_windows(const DataSet& set, const std::vector<Piece>& files, const ReadOptions& options, Names& notes);

}  // namespace lockstep

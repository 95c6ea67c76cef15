// Which arrays of an archive each role takes.
#pragma once

#include <array>
#include <filesystem>

#include "runtime/data/reading/defined_arrays.hpp"
#include "runtime/data/schema/source.hpp"
#include "runtime/formats/archives/archive.hpp"

namespace lockstep {

struct ArrayRoles {
  std::array<Names, kRoles.size()> keys{};
  Names notes{};  // on what the first input leaves out
};

// A `valid` beside the input becomes the length, unless `source` has one.
ArrayRoles choose_arrays(const DefinedArrays& arrays, const Source& source, const Schema& schema,
                         const Windowing& window);

// The last parts of its keys that differ from another only in letter case.
Names case_twins_in(const Archive& archive);

}  // namespace lockstep

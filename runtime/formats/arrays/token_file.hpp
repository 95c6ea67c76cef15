#pragma once

#include <filesystem>

#include "runtime/formats/arrays/array.hpp"

namespace lockstep {

// Maps a flat .npy array of integers, a .bin file of llm.c, or else bare little-endian tokens of `raw_bytes` each.
// If that is 0 they have two, and a file that looks otherwise is refused.
Array map_token_file(const std::filesystem::path& path, int raw_bytes);

// Tells the system not to read ahead in that mapping.
void expect_scattered_reads(const Array& tokens);

}  // namespace lockstep

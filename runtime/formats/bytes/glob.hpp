#pragma once

#include <filesystem>
#include <vector>

namespace lockstep {

// The paths that match, sorted. Fails if the file system failed meanwhile, since some could then be missing.
std::vector<std::filesystem::path> expand_glob(const std::filesystem::path& pattern);

}  // namespace lockstep

#pragma once

#include <fnmatch.h>

#include <algorithm>
#include <string>
#include <vector>

namespace lockstep {

// Globs over the names of tensors, such as `0.*` or `*.norm.*`. A star also matches dots.
using Patterns = std::vector<std::string>;

inline bool matches(const Patterns& patterns, const std::string& name) {
  return std::ranges::any_of(patterns,
                             [&](const std::string& glob) { return fnmatch(glob.c_str(), name.c_str(), 0) == 0; });
}

}  // namespace lockstep

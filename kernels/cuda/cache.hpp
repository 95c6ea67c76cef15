// The user's disk cache, which many processes may share and anyone may empty at any time.
#pragma once

#include <optional>
#include <string>

namespace lockstep {

std::optional<std::string> read_from_cache(const std::string& entry);
// Whole or not at all, and without complaint.
void write_to_cache(const std::string& entry, const std::string& content);

}  // namespace lockstep

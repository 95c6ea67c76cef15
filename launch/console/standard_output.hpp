// Standard output can fail at any time: its reader leaves, its terminal vanishes, or its disk fills.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace lockstep {

// Writes `text` after all that is still buffered. A failure is noted, not thrown, so that a run can save first.
void write_output(std::string_view text = {});

// Why the first write failed that did.
std::optional<std::string> output_failure();

}  // namespace lockstep

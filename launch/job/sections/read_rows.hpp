// data.define, data.select and data.window.
#pragma once

#include "launch/job/yaml/section.hpp"
#include "runtime/data/schema/source.hpp"

namespace lockstep {

// Keys that are absent stay as in `options`.
void read_rows(Section& keys, ReadOptions& options);

// Gives a job's `options` and its `keys` those of the run that it starts from, where it does not have its own.
void inherit_rows(const ReadOptions& origin, Section keys, ReadOptions& options);

}  // namespace lockstep

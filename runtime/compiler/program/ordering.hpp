#pragma once

#include <span>

#include "runtime/compiler/program/task.hpp"

namespace lockstep {

// Fills in each task's waits, so that running the lanes side by side has the effect of running the list in order.
// They follow from the bytes that tasks touch, which covers data flow, in-place updates and reused memory alike.
void order_across_lanes(std::span<Task> tasks);

}  // namespace lockstep

// Changing some of a training replica's tensors, by name.
#pragma once

#include "runtime/replica/replica.hpp"

namespace lockstep {

// Collective. All ranks take the root's `tensors`, or none of them if one does not fit.
void replace_weights(Replica& replica, const NamedTensors& tensors);

// Enqueues a copy into each tensor of `to` that `patterns` match. Both replicas are on one device.
void copy_weights(Replica& from, Replica& to, const Patterns& patterns);

}  // namespace lockstep

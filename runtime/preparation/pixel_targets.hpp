// Targets are numbers, whatever their type. But where the model gives back pixels, it learns them from 0 to 1.
#pragma once

#include "runtime/preparation/head_data.hpp"
#include "runtime/preparation/preparation.hpp"

namespace lockstep {

// Whether the model takes pixels, and its training targets are images with levels up to 255.
bool has_levels_as_targets(const HeadData& head);

// Finds out whether the head has pixel targets, fits the scaling of its targets, and keeps both in its schema.
void settle_targets(const HeadData& head, const Preparation& preparation);

// For a schema that has pixel targets: with them as the model knows them, whether they came as levels or as fractions.
DataSet with_scaled_pixel_targets(const Schema& schema, DataSet set);

}  // namespace lockstep

// The weights of a set's examples.
#pragma once

#include "runtime/data/columns/data_set.hpp"

namespace lockstep {

// Of a set without names. 1 if it is without weights, or without finite ones other than 0.
double mean_absolute_weight(const DataSet& set);

// Refuses a set that has no weight above 0.
void check_weighs_something(const DataSet& set);

// In float64, so that neither tiny nor huge weights reach the device.
ColumnPtr divided(ColumnPtr weights, double unit);

// Returns how many examples were dropped.
int drop_negative_weights(DataSet& set);

// For a set without names. Scales the weights so that all classes weigh the same, and keeps their sum. The class
// `ignored` stays as it is. A class whose weights do not sum to more than 0 is refused for training, and otherwise
// counts for nothing.
DataSet balanced(DataSet set, int ignored, bool is_training);

}  // namespace lockstep

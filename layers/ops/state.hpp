// Values that come from outside the graph, or outlive one run of it. Layers reach them through their `Scope`.
#pragma once

#include <string>

#include "layers/graph/graph.hpp"

namespace lockstep {

// Whoever runs the graph provides it.
Value graph_input(Graph& graph, const std::string& name, const Spec& spec);

// How files hold a parameter. A filter is [filters, channels, height, width] there, and has its channels last in the
// graph. Any other parameter has its elements in the same order in both.
struct FileLayout {
  Shape shape;
  bool is_filter = false;
};
// In float32.
Value parameter(Graph& graph, const std::string& name, const FileLayout& in_files, const Shape& shape,
                const Initializer& initializer);

// `count` floats that start as `value`, are saved with the weights and get no gradient.
Value statistic(Graph& graph, const std::string& name, int64_t count, float value);
// Writes `x` into a statistic.
void assign(Value destination, Value x);

// In float32, what carry() was given under that name in the batch before.
Value carried(Graph& graph, const std::string& name, const Shape& shape);
void carry(const std::string& name, Value x);

}  // namespace lockstep

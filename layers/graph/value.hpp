#pragma once

#include "kernels/core/spec.hpp"

namespace lockstep {

class Graph;
struct Operation;

// A tensor that a graph will compute. Cheap to copy; empty by default.
class Value {
 public:
  Value() = default;
  Value(Graph& graph, int id) : graph_(&graph), id_(id) {}

  explicit operator bool() const { return graph_ != nullptr; }
  bool operator==(const Value&) const = default;

  // These refuse an empty value.
  Graph& graph() const;
  const Spec& spec() const;
  const Operation& producer() const;

  int id() const { return id_; }
  const Shape& shape() const { return spec().shape; }
  DType type() const { return spec().type; }
  int rank() const { return static_cast<int>(shape().size()); }
  // The size of the last axis, and the product of all others.
  int cols() const { return spec().cols(); }
  int rows() const { return spec().rows(); }

 private:
  Graph* graph_ = nullptr;
  int id_ = -1;
};

}  // namespace lockstep

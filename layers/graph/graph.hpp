#pragma once

#include <deque>
#include <functional>
#include <string>
#include <vector>

#include "kernels/core/scoped_setting.hpp"
#include "layers/graph/operation.hpp"

namespace lockstep {

struct GraphOptions {
  DType compute_type = DType::f32;
  bool training = true;
};

// Operations, each after those whose results it reads.
class Graph {
 public:
  explicit Graph(const GraphOptions& options) : options_(options) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  const GraphOptions& options() const { return options_; }
  DType compute_type() const { return options_.compute_type; }

  // Gives it its results, by the kind's shape rule. The reference stays valid until the operation is rewritten.
  Operation& add(const OperationKind& kind, std::vector<Value> operands, Attributes attributes = {});
  const std::deque<Operation>& operations() const { return operations_; }
  size_t value_count() const { return values_.size(); }

  // Marks the operations that `trace` adds as the work of `layer`.
  template <class Trace>
  auto in_layer(std::string layer, Trace trace) {
    return with_setting(layer_, std::move(layer), trace);
  }

  // Shows `replace` each operation from index `first` on. If it traces and returns a value, that takes the place of the
  // operation's result, and the operation is dropped.
  void rewrite(size_t first, const std::function<Value(const Operation&)>& replace);
  // `value`, or what has taken its place.
  Value current(Value value) const;

 private:
  friend class Value;

  struct Traced {
    Spec spec;
    size_t producer;
    Value replacement{};
  };

  GraphOptions options_;
  std::deque<Operation> operations_;
  std::deque<Traced> values_;
  std::string layer_;
};

}  // namespace lockstep

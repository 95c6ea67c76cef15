#pragma once

#include <any>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "kernels/core/operation.hpp"
#include "kernels/core/region.hpp"
#include "kernels/core/spec.hpp"

namespace lockstep {

class Graph;
class Gradients;

// A tensor that a graph will compute. Cheap to copy; empty by default.
class Value {
 public:
  Value() = default;
  Value(Graph& graph, int id) : graph_(&graph), id_(id) {}

  explicit operator bool() const { return graph_ != nullptr; }
  bool operator==(const Value&) const = default;

  Graph& graph() const { return *graph_; }
  int id() const { return id_; }
  const Spec& spec() const;
  const Shape& shape() const { return spec().shape; }
  DType type() const { return spec().type; }
  int rows() const { return spec().rows(); }
  int cols() const { return spec().cols(); }
  Layout layout() const { return spec().layout(); }

 private:
  Graph* graph_ = nullptr;
  int id_ = -1;
};

struct Tensor {
  Spec spec;
  Place place{};  // without a region, the tensor lasts for part of one step
  bool needs_gradient = false;
  bool is_parameter = false;
  Value working_copy{};                // a parameter in the compute type
  Value may_overwrite{};               // an input of its producer whose memory it can take
  bool has_zero_rows = false;          // whether it takes Spec::elements_as_weight()
  bool is_free_until_written = false;  // persistent, but each run writes all of it before reading any
  std::any origin{};                   // the call that made it, for a later one that can do the work of both

  bool is_persistent() const { return place.region != nullptr; }
  size_t bytes() const { return has_zero_rows ? spec.elements_as_weight() * size_of(spec.type) : spec.bytes(); }
};

struct Node {
  std::shared_ptr<const Operation> operation;
  std::vector<Value> inputs, outputs;
  Lane lane = Lane::compute;
  bool follows_forward = false;
  std::string layer{};  // for timelines, such as "2 (dense)"; empty outside the model
};

// How to turn the gradients of some outputs into those of some inputs.
struct GradientRule {
  std::vector<Value> inputs, outputs;
  std::function<void(Gradients&)> apply;
  std::string layer{};
};

struct GraphOptions {
  DType compute_type = DType::f32;
  DeviceKind device = DeviceKind::cpu;
  bool training = true;
  GpuTraits gpu{};
  bool recomputes = false;  // whether backward computes activations again in place of keeping them
};

// Operations in an order in which they may run, and the rules to differentiate them.
class Graph {
 public:
  explicit Graph(const GraphOptions& options) : options_(options) {}
  Graph(const Graph&) = delete;
  Graph& operator=(const Graph&) = delete;

  const GraphOptions& options() const { return options_; }
  DType compute_type() const { return options_.compute_type; }

  Value temporary(Spec spec);
  Value persistent(Spec spec, std::shared_ptr<Region> region, size_t offset = 0);
  // Memory that kernels read in their own way, such as a struct.
  Value opaque(Place place);
  Value opaque(const std::shared_ptr<Region>& region) { return opaque(Place{region, 0, region->bytes}); }

  // An output that already holds data is updated in place.
  void add(std::shared_ptr<const Operation> operation, std::vector<Value> inputs, std::vector<Value> outputs);
  Value compute(std::shared_ptr<const Operation> operation, std::vector<Value> inputs, Spec output);

  // Ignored unless training and some input needs a gradient. Empty inputs are allowed.
  void define_gradient(std::vector<Value> inputs, std::vector<Value> outputs, std::function<void(Gradients&)> apply);
  // Hands over the rules, in forward order, and accepts no more.
  std::vector<GradientRule> take_gradient_rules();

  // For the parts of an operation whose own rule covers them.
  template <class Trace>
  auto without_gradients(Trace trace) {
    return with(accepts_rules_, false, trace);
  }

  // Puts the nodes that `trace` adds on `lane`.
  template <class Trace>
  auto on(Lane lane, Trace trace) {
    return with(lane_, lane, trace);
  }
  // Marks the nodes that `trace` adds, and those of their gradients, as the work of `layer`.
  template <class Trace>
  auto in_layer(std::string layer, Trace trace) {
    return with(layer_, std::move(layer), trace);
  }
  Lane next_side_lane() { return side_lane(side_turn_++); }

  Tensor& tensor(Value value) { return *tensors_[value.id()]; }
  const Tensor& tensor(Value value) const { return *tensors_[value.id()]; }
  size_t tensor_count() const { return tensors_.size(); }
  std::vector<Node>& nodes() { return nodes_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  // Null if no node writes `value`.
  const Node* producer(Value value) const;

 private:
  template <class Setting, class Trace>
  static auto with(Setting& setting, Setting value, Trace trace) {
    const struct Restore {
      Setting& setting;
      Setting earlier;
      ~Restore() { setting = earlier; }
    } restore{setting, std::exchange(setting, std::move(value))};
    return trace();
  }

  Value make(Tensor tensor);

  GraphOptions options_;
  std::vector<std::unique_ptr<Tensor>> tensors_;  // boxed, so that references to specs stay valid
  std::vector<Node> nodes_;
  std::vector<GradientRule> rules_;
  bool accepts_rules_ = true, forward_has_ended_ = false;
  Lane lane_ = Lane::compute;
  std::string layer_;
  int side_turn_ = 0;
};

}  // namespace lockstep

#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "kernels/core/region.hpp"
#include "kernels/core/routine.hpp"
#include "kernels/core/scoped_setting.hpp"
#include "kernels/core/spec.hpp"

namespace lockstep {

class KernelGraph;
class Gradients;

// The memory of a tensor that kernels read or write. Cheap to copy; empty by default.
class Buffer {
 public:
  Buffer() = default;
  Buffer(KernelGraph& graph, int id) : graph_(&graph), id_(id) {}

  explicit operator bool() const { return graph_ != nullptr; }
  bool operator==(const Buffer&) const = default;

  KernelGraph& graph() const { return *graph_; }
  int id() const { return id_; }
  const Spec& spec() const;
  const Shape& shape() const { return spec().shape; }
  DType type() const { return spec().type; }
  int rows() const { return spec().rows(); }
  int cols() const { return spec().cols(); }
  Layout layout() const { return spec().layout(); }

 private:
  KernelGraph* graph_ = nullptr;
  int id_ = -1;
};

struct Storage {
  Spec spec;
  Place place{};  // without a region, the tensor lasts for part of one step
  bool needs_gradient = false;
  bool is_parameter = false;
  Buffer working_copy{};               // a parameter in the compute type
  Buffer may_overwrite{};              // an input of its producer whose memory it can take
  bool has_zero_rows = false;          // whether it takes Spec::elements_as_weight()
  bool is_free_until_written = false;  // persistent, but each run writes all of it before reading any

  bool is_persistent() const { return place.region != nullptr; }
  size_t bytes() const { return has_zero_rows ? spec.elements_as_weight() * size_of(spec.type) : spec.bytes(); }
};

using NamedBuffers = std::map<std::string_view, Buffer>;

struct Node {
  std::shared_ptr<const Routine> routine;
  std::vector<Buffer> inputs, outputs;
  Lane lane = Lane::compute;
  bool follows_forward = false;
  std::string layer{};  // for timelines, such as "2 (dense)"; empty outside the model

  // The first output, which for most routines is the only one.
  Buffer result() const { return outputs.front(); }

  // The rest go by Routine::operand_names(). Positions count the inputs, then the outputs.
  int position_of(std::string_view name) const;
  Buffer operator[](std::string_view name) const;
  NamedBuffers named() const;
  // Runs `other` instead, on those of `buffers` that it names.
  void become(std::shared_ptr<const Routine> other, const NamedBuffers& buffers);
  // The same, for the buffers that it has now, as far as `changes` has no others.
  void extend(std::shared_ptr<const Routine> other, NamedBuffers changes = {});
};

// How to turn the gradients of some outputs into those of some inputs.
struct GradientRule {
  std::vector<Buffer> inputs, outputs;
  std::function<void(Gradients&)> apply;
  std::string layer{};
};

// What a graph is compiled for.
struct Target {
  DType compute_type = DType::f32;
  DeviceKind device = DeviceKind::cpu;
  bool training = true;
  GpuTraits gpu{};
  bool recomputes = false;  // whether backward computes activations again in place of keeping them
  std::set<std::string> skipped_passes{};

  bool runs(const std::string& pass) const { return !skipped_passes.contains(pass); }
};

// Kernels in an order in which they may run, and the rules to differentiate them.
class KernelGraph {
 public:
  explicit KernelGraph(Target target) : target_(std::move(target)) {}
  KernelGraph(const KernelGraph&) = delete;
  KernelGraph& operator=(const KernelGraph&) = delete;

  const Target& target() const { return target_; }
  DType compute_type() const { return target_.compute_type; }

  Buffer temporary(Spec spec);
  Buffer persistent(Spec spec, std::shared_ptr<Region> region, size_t offset = 0);
  // Memory that kernels read in their own way, such as a struct.
  Buffer opaque(Place place);
  Buffer opaque(const std::shared_ptr<Region>& region) { return opaque(Place{region, 0, region->bytes}); }

  // An output that already holds data is updated in place.
  void add(std::shared_ptr<const Routine> routine, std::vector<Buffer> inputs, std::vector<Buffer> outputs);
  // Takes those of `buffers` that the routine names.
  void add(std::shared_ptr<const Routine> routine, const NamedBuffers& buffers);
  Buffer compute(std::shared_ptr<const Routine> routine, std::vector<Buffer> inputs, Spec output);

  // Ignored unless training and some input needs a gradient. Empty inputs are allowed.
  void define_gradient(std::vector<Buffer> inputs, std::vector<Buffer> outputs, std::function<void(Gradients&)> apply);
  // Hands over the rules, in forward order, and accepts no more.
  std::vector<GradientRule> take_gradient_rules();

  // For the parts of an operation whose own rule covers them.
  template <class Trace>
  auto without_gradients(Trace trace) {
    return with_setting(accepts_rules_, false, trace);
  }

  // Puts the nodes that `trace` adds on `lane`.
  template <class Trace>
  auto on(Lane lane, Trace trace) {
    return with_setting(lane_, lane, trace);
  }
  // Marks the nodes that `trace` adds, and those of their gradients, as the work of `layer`.
  template <class Trace>
  auto in_layer(std::string layer, Trace trace) {
    return with_setting(layer_, std::move(layer), trace);
  }
  Lane next_side_lane() { return side_lane(side_turn_++); }

  Storage& storage(Buffer value) { return *storages_[value.id()]; }
  const Storage& storage(Buffer value) const { return *storages_[value.id()]; }
  size_t buffer_count() const { return storages_.size(); }
  std::vector<Node>& nodes() { return nodes_; }
  const std::vector<Node>& nodes() const { return nodes_; }
  // Null if no node writes `value`. It searches from the end, so it suits recent values; passes have Uses.
  const Node* producer(Buffer value) const;

 private:
  Buffer make(Storage storage);

  Target target_;
  std::vector<std::unique_ptr<Storage>> storages_;  // boxed, so that references to specs stay valid
  std::vector<Node> nodes_;
  std::vector<GradientRule> rules_;
  bool accepts_rules_ = true, forward_has_ended_ = false;
  Lane lane_ = Lane::compute;
  std::string layer_;
  int side_turn_ = 0;
};

}  // namespace lockstep

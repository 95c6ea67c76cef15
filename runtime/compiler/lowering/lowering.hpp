#pragma once

#include <functional>
#include <map>
#include <string>
#include <vector>

#include "layers/graph/graph.hpp"
#include "runtime/compiler/graph/kernel_graph.hpp"
#include "runtime/compiler/graph/peers.hpp"
#include "runtime/compiler/store/carried_states.hpp"
#include "runtime/compiler/store/parameters.hpp"

namespace lockstep {

// What operations need from outside their graph.
struct Surroundings {
  Parameters& parameters;
  Buffer cursor;
  CarriedStates* carried = nullptr;
  Peers peers{};
};

// Turns operations into kernels, and leaves a gradient rule for each. It must outlive Gradients::derive(), because most
// rules trace and lower further operations.
class Lowering {
 public:
  Lowering(KernelGraph& kernels, Surroundings surroundings);
  Lowering(const Lowering&) = delete;
  Lowering& operator=(const Lowering&) = delete;

  Graph& graph() { return graph_; }
  KernelGraph& kernels() { return kernels_; }
  const Target& target() const { return kernels_.target(); }
  Surroundings& surroundings() { return surroundings_; }

  // Lets operations read `buffer`. Gradients flow on into it.
  Value input(Buffer buffer);
  // Fuses and lowers all operations that were traced since the last call, and returns the buffer of `value`.
  // Empty for an empty value.
  Buffer operator()(Value value);
  // The same, but a convolution's weight keeps the shape that it is stored in.
  Buffer as_stored(Value value);
  Buffer in_compute_type(Value value);
  // With a gradient.
  Buffer reshaped(Buffer buffer, const Shape& shape);

  // While a parameter or a statistic is lowered: the operations that read it.
  const std::vector<const Operation*>& readers_of(Value parameter) { return parameter_readers_[parameter.id()]; }

 private:
  void lower_new_operations();
  void lower(const Operation& op);
  void define_gradient(const Operation& op);

  KernelGraph& kernels_;
  Surroundings surroundings_;
  Graph graph_;
  size_t taken_ = 0;  // operations
  bool is_lowering_ = false;
  std::vector<Buffer> buffers_;  // by value
  std::map<int, std::vector<const Operation*>> parameter_readers_;
};

// Adds the kernels of an operation, and returns a buffer for each result. It may trace other operations and lower
// those. If it returns too few buffers, or if a name has no rule, the operation's decomposition is lowered.
using LoweringRule = std::function<std::vector<Buffer>(Lowering&, const Operation&)>;
using LoweringRules = std::map<std::string, LoweringRule, std::less<>>;

// By the operation's name. A program may add rules for kinds of its own before it plans a job.
LoweringRules& lowering_rules();

}  // namespace lockstep

#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "layers/ops/state.hpp"

namespace lockstep {

// A batch between two layers: [batch, features], [batch, steps, features] or [batch, height, width, channels].
struct Flow {
  Value values;
  Value lengths{};  // [batch, 1], the valid steps of each sequence; empty unless the batch holds sequences

  Flow with(Value other) const { return {other, lengths}; }
};

// A model's inputs or outputs, by name. That of a plain list of layers has the empty name.
using Flows = std::map<std::string, Flow>;

class Scope;

// A layer is its forward pass over graph values. Gradients, fusion and memory are derived from that.
struct Layer {
  std::string kind;
  std::function<Flow(const Scope&, const Flow&)> forward;
  std::string name{};        // the prefix of its parameters' names; by default its index in the list
  int vocabulary = 0;        // if not 0, its input is tokens [batch, steps, 1] below this bound, instead of features
  bool is_stateful = false;  // whether it carries state from batch to batch
  bool takes_any_width = false;  // whether padding that no sequence of a batch reaches may be cut off
  // Only a model of blocks has these: its forward pass to the outputs `heads`, and the vocabulary of each named input.
  std::function<Flows(const Scope&, const Flows& inputs, const std::vector<std::string>& heads)> forward_named{};
  std::map<std::string, int> vocabularies{};

  // As a whole model of either kind.
  Flows run(const Scope& scope, const Flows& inputs, const std::vector<std::string>& heads) const;

  int vocabulary_of(const std::string& input) const;
  bool takes_tokens(const std::string& input = "") const { return vocabulary_of(input) > 0; }

  Layer named(std::string other) const {
    Layer copy = *this;
    copy.name = std::move(other);
    return copy;
  }
};

struct LayerSummary {
  std::string name, kind;
  Shape output;  // of one example, as PyTorch has it
  int64_t parameters;
};

// What one pass through a model finds out.
struct ModelTrace {
  Graph& graph;
  std::map<std::string, Value> parameters{};
  int64_t parameter_elements = 0;
  std::vector<LayerSummary> summary{};
  int dropout_sites = 0;
  // If set, it is shown each layer that apply() has run, by its full name, and says what stands for the output.
  std::function<Flow(const Layer&, const std::string& name, const Flow& input, const Flow& output)> after_layer{};
};

// A layer's view of the trace: where it stands in the model, and its parameters.
class Scope {
 public:
  explicit Scope(ModelTrace& trace) : trace_(&trace) {}

  Graph& graph() const { return trace_->graph; }
  ModelTrace& trace() const { return *trace_; }
  // Whether this layer's output is the model's.
  bool is_last() const { return is_last_; }

  // The same name in the same scope gives the same parameter, which is how weights are shared.
  Value parameter(const std::string& name, const Shape& shape, const Initializer& initializer) const;
  // For a convolution's weight: `file_shape` is PyTorch's, and `shape` is what filter_shape() gives.
  Value parameter(const std::string& name, const Shape& file_shape, const Shape& shape,
                  const Initializer& initializer) const;

  // An earlier layer's parameter, by its full name.
  Value borrow(const std::string& full_name) const;

  // `count` floats that start as `value`, are saved with the weights and get no gradient. Training may update them in
  // place; a skipped step's updates are undone.
  Value statistic(const std::string& name, int64_t count, float value) const;

  // A fresh mask at each call, and nothing in evaluation.
  Value dropout(Value x, float rate) const;

  // The float32 value [batch, units] that carry() was given in the batch before; zeros at the start of an epoch.
  Value carried(const std::string& name, const Shape& shape) const;
  void carry(const std::string& name, Value value) const;

  // A scope of its own for a part of this layer.
  Scope child(const std::string& name) const;

  // Runs `layer` in the scope `name` below this one. Its errors are told where they arose.
  Flow apply(const Layer& layer, const std::string& name, const Flow& input, bool is_last = false) const;

 private:
  Value declare(const std::string& name, const FileLayout& in_files, const Shape& shape,
                const Initializer& initializer) const;

  ModelTrace* trace_;
  std::string prefix_;
  bool is_last_ = true;
};

// One example's shape in PyTorch's order.
Shape example_shape(Value batch);

// The one of the `inputs` from whose lengths those of `output` come, if any. Ask before the graph is rewritten.
std::optional<std::string> input_behind(const Flow& output, const Flows& inputs);

}  // namespace lockstep

// Turns a graph of operations into ONNX's operators.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "layers/ops/reshape.hpp"
#include "runtime/formats/models/onnx_graph.hpp"
#include "runtime/saved_model/saved_graph.hpp"

namespace lockstep {

// ONNX's order of an image's axes, and of a convolution's weight.
inline const Axes kChannelsFirst{0, 3, 1, 2};

// How the ONNX graph holds a value. Each stays in the order and the type that its operator gave it, until a reader
// needs others. So images pass from one convolution to the next without a Transpose.
struct OnnxValue {
  std::string name;
  Axes order;                                // axis i in ONNX is axis order[i] of the value
  OnnxGraph::Type type = OnnxGraph::kFloat;  // or an integer, or kBool for 0 and 1
  const HostTensor* weights = nullptr;       // if set, a constant is added only for each order that is read
  std::optional<double> uniform{};           // what all elements are, if that is known

  // Where ONNX has an axis of the value.
  int64_t place_of(int64_t axis) const { return inverse_of(order).at(axis); }
};

class Translation;

// Adds the operators for an operation, and returns its results.
using OperationForm = std::function<std::vector<OnnxValue>(Translation&, const Operation&)>;
using OperationForms = std::map<std::string, OperationForm, std::less<>>;

class Translation {
 public:
  // `batch` and `steps` name those sizes, each as int64 [1]. There are steps for each axis of the saved graph.
  Translation(OnnxGraph& onnx, const NamedTensors& tensors, std::string batch, std::vector<std::string> steps)
      : graph(onnx), weights(tensors), batch_(std::move(batch)), steps_(std::move(steps)) {}

  // Returns the outputs of `saved`; an empty one has no name. Refuses an operation that they need and `forms` lacks.
  // Forms see the operations at `sizes`, where no free size should be 1.
  std::vector<OnnxValue> run(const SavedGraph& saved, const Sizes& sizes, const std::vector<OnnxValue>& inputs,
                             const OperationForms& forms);

  OnnxValue& operator[](Value value) { return values_[value.id()]; }
  // With its axes in `order`. If that is longer, the value first gets leading axes of size 1.
  std::string as(const OnnxValue& value, const Axes& order, OnnxGraph::Type type = OnnxGraph::kFloat);
  std::string as(Value value, const Axes& order, OnnxGraph::Type type = OnnxGraph::kFloat) {
    return as((*this)[value], order, type);
  }
  // With its axes in their own order.
  std::string plain(Value value, OnnxGraph::Type type = OnnxGraph::kFloat) {
    return as(value, in_order(value.rank()), type);
  }
  // For a reader that takes any order. A mask becomes a number, and weights a constant.
  OnnxValue settled(Value value);

  // Added only once for each name.
  std::string shared_constant(const HostTensor& tensor, const std::string& name);

  // Of an operation with lengths: whether anything would notice if its result lacked the zeros at padded steps.
  bool needs_zeros(const Operation& op) const;

  // An integer or a shape among the attributes of the operation at hand.
  FreeShape sizes_of(std::string_view attribute) const { return current_->sizes_of(attribute); }
  // As int64 [entries].
  std::string shape(const FreeShape& sizes);
  std::string reshaped(const std::string& x, const FreeShape& sizes);

  OnnxGraph& graph;
  const NamedTensors& weights;

 private:
  std::string size(const FreeSize& free);

  std::string batch_;
  std::vector<std::string> steps_;
  const SavedOperation* current_ = nullptr;
  std::vector<OnnxValue> values_;
  std::vector<bool> is_padding_read_;
  std::map<std::pair<std::string, Axes>, std::string> constants_;  // by the weights' name and their transposition
};

// Integers are int64, and all else float32.
OnnxGraph::Type onnx_type(Value value);

}  // namespace lockstep

#pragma once

#include <map>
#include <set>
#include <string>
#include <variant>
#include <vector>

#include "runtime/formats/models/safetensors.hpp"

namespace lockstep {

// Builds an ONNX graph of operator set 17. Values go by their names. An operator that is added twice with the same
// inputs is kept once, and what no output needs is left out.
class OnnxGraph {
 public:
  enum Type : int64_t { kFloat = 1, kUint8 = 2, kUint16 = 4, kInt32 = 6, kInt64 = 7, kBool = 9, kDouble = 11 };
  using Dimensions = std::vector<std::variant<int64_t, std::string>>;  // a name stands for any size
  using Attribute =
      std::variant<int64_t, float, std::string, Shape, std::vector<float>, std::vector<std::string>, const OnnxGraph*>;
  using Attributes = std::map<std::string, Attribute>;

  // `prefix` keeps the values of a subgraph apart from all others.
  explicit OnnxGraph(std::string prefix = "") : prefix_(std::move(prefix)) {}

  // A name for an input or an output that no other value will get: `name`, with underscores after it while that is
  // taken. Call it before anything is added.
  std::string reserve(std::string name);
  std::string new_name(const std::string& stem);
  std::string input(const std::string& name, Type type, const Dimensions& dimensions);
  void output(const std::string& name, const std::string& value, Type type, const Dimensions& dimensions);

  std::string constant(const HostTensor& tensor, const std::string& stem = "constant");
  std::string scalar(float value) { return constant({{}, {value}}); }
  std::string integer(int64_t value);
  std::string doubles(const Shape& shape, std::span<const double> values, const std::string& stem) {
    return add_tensor(stem, kDouble, shape, std::as_bytes(values));
  }
  std::string integers(const Shape& values);

  std::vector<std::string> add(const std::string& op, const std::vector<std::string>& inputs, int outputs,
                               const Attributes& attributes);
  std::string operator()(const std::string& op, const std::vector<std::string>& inputs,
                         const Attributes& attributes = {}) {
    return add(op, inputs, 1, attributes)[0];
  }

  // The content of a .onnx file.
  std::string model(const Metadata& metadata) const;

 private:
  // An operator or a constant.
  struct Node {
    std::vector<std::string> inputs, outputs;
    std::string field;  // of the graph's message
  };

  static std::string encode(const std::string& op, const std::vector<std::string>& inputs,
                            const std::vector<std::string>& outputs, const Attributes& attributes);
  std::string add_tensor(const std::string& stem, Type type, const Shape& shape, std::span<const std::byte> bytes);
  void declare(int field, const std::string& name, Type type, const Dimensions& dimensions);
  std::string message() const;

  std::string prefix_, declarations_;
  std::vector<Node> nodes_;
  std::vector<std::string> outputs_;
  std::set<std::string> reserved_;
  std::map<std::string, size_t> known_;  // nodes, by their content without names
  size_t tensor_bytes_ = 0;
  int names_ = 0;
};

}  // namespace lockstep

#include "runtime/formats/models/onnx_graph.hpp"

#include <protozero/pbf_writer.hpp>

#include <algorithm>
#include <set>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

using Writer = protozero::pbf_writer;

constexpr int kWrittenIrVersion = 8, kWrittenOperatorSet = 17;
constexpr size_t kLargestGraph = 2'000'000'000;  // protocol buffers end at 2 GiB
constexpr size_t kLargestShared = 64;            // bytes of a constant that is compared with earlier ones

// Field numbers of onnx.proto.
struct ModelField {
  enum { kIrVersion = 1, kProducer = 2, kGraph = 7, kOperatorSet = 8, kMetadata = 14 };
};
struct GraphField {
  enum { kNode = 1, kName = 2, kInitializer = 5, kInput = 11, kOutput = 12 };
};
struct NodeField {
  enum { kInput = 1, kOutput = 2, kName = 3, kOp = 4, kAttribute = 5 };
};
struct TensorField {
  enum { kDims = 1, kType = 2, kName = 8, kRawData = 9 };
};
struct AttributeField {
  enum { kName = 1, kFloat = 2, kInt = 3, kString = 4, kGraph = 6, kFloats = 7, kInts = 8, kStrings = 9, kType = 20 };
};

void put(Writer& out, int field, int64_t value) { out.add_int64(field, value); }
void put(Writer& out, int field, float value) { out.add_float(field, value); }
void put(Writer& out, int field, const std::string& value) { out.add_bytes(field, value); }
template <class Item>
void put(Writer& out, int field, const std::vector<Item>& items) {
  for (const Item& item : items) put(out, field, item);
}

}  // namespace

std::string OnnxGraph::reserve(std::string name) {
  while (!reserved_.insert(name).second) name += '_';
  return name;
}

std::string OnnxGraph::new_name(const std::string& stem) {
  while (true) {
    std::string name = fmt::format("{}{}_{}", prefix_, stem, names_++);
    if (!reserved_.contains(name)) return name;
  }
}

void OnnxGraph::declare(int field, const std::string& name, Type type, const Dimensions& dimensions) {
  Writer graph(declarations_);
  Writer value(graph, field);  // ValueInfoProto {name, TypeProto {Tensor {elem_type, shape {dim}}}}
  value.add_string(1, name);
  Writer value_type(value, 2);
  Writer tensor(value_type, 1);
  tensor.add_int64(1, type);
  Writer shape(tensor, 2);
  for (const auto& size : dimensions) {
    Writer dimension(shape, 1);
    std::visit([&](const auto& given) { put(dimension, size.index() == 0 ? 1 : 2, given); }, size);
  }
}

std::string OnnxGraph::input(const std::string& name, Type type, const Dimensions& dimensions) {
  declare(GraphField::kInput, prefix_ + name, type, dimensions);
  return prefix_ + name;
}

void OnnxGraph::output(const std::string& name, const std::string& value, Type type, const Dimensions& dimensions) {
  nodes_.push_back({{value}, {prefix_ + name}, encode("Identity", {value}, {prefix_ + name}, {})});
  outputs_.push_back(prefix_ + name);
  declare(GraphField::kOutput, prefix_ + name, type, dimensions);
}

std::string OnnxGraph::add_tensor(const std::string& stem, Type type, const Shape& shape,
                                  std::span<const std::byte> bytes) {
  const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (content.size() <= kLargestShared) {
    const auto [entry, is_new] =
        known_.try_emplace(fmt::format("{} {} {} {}", stem, int64_t{type}, to_text(shape), content), nodes_.size());
    if (!is_new) return nodes_[entry->second].outputs[0];
  }
  tensor_bytes_ += bytes.size();
  if (tensor_bytes_ > kLargestGraph) refuse("the weights are past ONNX's limit of 2 GB for one file");
  Node& node = nodes_.emplace_back(Node{{}, {new_name(stem)}, {}});
  Writer graph(node.field);
  Writer tensor(graph, GraphField::kInitializer);
  put(tensor, TensorField::kDims, shape);
  tensor.add_int64(TensorField::kType, type);
  tensor.add_string(TensorField::kName, node.outputs[0]);
  tensor.add_bytes(TensorField::kRawData, content.data(), content.size());
  return node.outputs[0];
}

std::string OnnxGraph::constant(const HostTensor& tensor, const std::string& stem) {
  return add_tensor(stem, kFloat, tensor.shape, std::as_bytes(std::span(tensor.values)));
}

std::string OnnxGraph::integer(int64_t value) {
  return add_tensor("integer", kInt64, {}, std::as_bytes(std::span(&value, 1)));
}

std::string OnnxGraph::integers(const Shape& values) {
  return add_tensor("integers", kInt64, {std::ssize(values)}, std::as_bytes(std::span(values)));
}

std::vector<std::string> OnnxGraph::add(const std::string& op, const std::vector<std::string>& inputs, int outputs,
                                        const Attributes& attributes) {
  std::vector<std::string> names(outputs);
  const auto [entry, is_new] = known_.try_emplace(encode(op, inputs, names, attributes), nodes_.size());
  if (!is_new) return nodes_[entry->second].outputs;
  for (std::string& name : names) name = new_name(op);
  Node& node = nodes_.emplace_back(Node{inputs, names, encode(op, inputs, names, attributes)});
  for (const auto& attribute : attributes) {
    const auto* body = std::get_if<const OnnxGraph*>(&attribute.second);
    if (body == nullptr) continue;
    for (const Node& inner : (*body)->nodes_) std::ranges::copy(inner.inputs, std::back_inserter(node.inputs));
  }
  return names;
}

std::string OnnxGraph::encode(const std::string& op, const std::vector<std::string>& inputs,
                              const std::vector<std::string>& outputs, const Attributes& attributes) {
  // For each alternative of Attribute: its field, and its AttributeType.
  using Field = AttributeField;
  constexpr std::pair<int, int> kForms[] = {{Field::kInt, 2},  {Field::kFloat, 1},  {Field::kString, 3},
                                            {Field::kInts, 7}, {Field::kFloats, 6}, {Field::kStrings, 8},
                                            {Field::kGraph, 5}};
  std::string content;
  Writer node(content);
  put(node, NodeField::kInput, inputs);
  put(node, NodeField::kOutput, outputs);
  node.add_string(NodeField::kName, outputs[0]);
  node.add_string(NodeField::kOp, op);
  for (const auto& [name, value] : attributes) {
    Writer attribute(node, NodeField::kAttribute);
    attribute.add_string(Field::kName, name);
    const int field = kForms[value.index()].first;
    std::visit(
        [&]<class Given>(const Given& given) {
          if constexpr (std::is_pointer_v<Given>) {
            put(attribute, field, given->message());
          } else {
            put(attribute, field, given);
          }
        },
        value);
    attribute.add_enum(Field::kType, kForms[value.index()].second);
  }
  std::string field;
  Writer(field).add_message(GraphField::kNode, content);
  return field;
}

std::string OnnxGraph::message() const {
  std::set<std::string> needed(outputs_.begin(), outputs_.end());
  const auto is_needed = [&](const Node& node) {
    return std::ranges::any_of(node.outputs, [&](const std::string& name) { return needed.contains(name); });
  };
  for (auto node = nodes_.rbegin(); node != nodes_.rend(); ++node) {
    if (is_needed(*node)) needed.insert(node->inputs.begin(), node->inputs.end());
  }
  std::string bytes = declarations_;
  for (const Node& node : nodes_) {
    if (is_needed(node)) bytes += node.field;
  }
  Writer(bytes).add_string(GraphField::kName, prefix_ + "graph");
  return bytes;
}

std::string OnnxGraph::model(const Metadata& metadata) const {
  std::string bytes;
  Writer model(bytes);
  model.add_int64(ModelField::kIrVersion, kWrittenIrVersion);
  model.add_string(ModelField::kProducer, "lockstep");
  model.add_message(ModelField::kGraph, message());
  Writer(model, ModelField::kOperatorSet).add_int64(2, kWrittenOperatorSet);  // {domain, version}
  for (const auto& [key, value] : metadata) {
    Writer entry(model, ModelField::kMetadata);
    entry.add_string(1, key);
    entry.add_string(2, value);
  }
  return bytes;
}

}  // namespace lockstep

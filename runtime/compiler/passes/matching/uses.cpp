#include "runtime/compiler/passes/matching/uses.hpp"

#include <algorithm>

#include "runtime/compiler/graph/history.hpp"
#include "runtime/compiler/passes/matching/patterns.hpp"

namespace lockstep {

Uses::Uses(KernelGraph& graph) : graph_(graph), writers_(graph.buffer_count(), -1), readers_(graph.buffer_count()) {
  for (const Node& node : graph.nodes()) note(node);
}

Node* Uses::writer(Buffer value) const {
  return writer_index(value) < 0 ? nullptr : &graph_.nodes()[writer_index(value)];
}

Node* Uses::first_reader(Buffer value) const {
  return reader_indices(value).empty() ? nullptr : &graph_.nodes()[*reader_indices(value).begin()];
}

Node* Uses::sole_reader(Buffer value) const {
  return reader_indices(value).size() == 1 && !is_persistent(value) ? first_reader(value) : nullptr;
}

std::vector<Node*> Uses::readers(Buffer value) const {
  std::vector<Node*> found;
  for (const int index : reader_indices(value)) found.push_back(&graph_.nodes()[index]);
  return found;
}

void Uses::forget(const Node& node) {
  const auto index = static_cast<int>(&node - graph_.nodes().data());
  for (const Buffer input : node.inputs) readers_[input.id()].erase(index);
  for (const Buffer output : node.outputs) {
    if (writers_[output.id()] == index) writers_[output.id()] = -1;
  }
}

void Uses::note(const Node& node) {
  const auto index = static_cast<int>(&node - graph_.nodes().data());
  writers_.resize(graph_.buffer_count(), -1);
  readers_.resize(graph_.buffer_count());
  for (const Buffer input : node.inputs) readers_[input.id()].insert(index);
  for (const Buffer output : node.outputs) {
    if (!is_persistent(output)) writers_[output.id()] = index;
  }
}

Writes::Writes(const std::vector<Node>& nodes) {
  for (int index = 0; index < std::ssize(nodes); ++index) {
    for (const Buffer output : nodes[index].outputs)
      by_memory_[ByteRange::of(output).memory].push_back({index, output});
  }
}

bool Writes::change(Buffer value, int first, int end) const {
  const auto entry = by_memory_.find(ByteRange::of(value).memory);
  if (entry == by_memory_.end()) return false;
  const auto from = [&](int index) { return std::ranges::lower_bound(entry->second, index, {}, &Write::node); };
  const KernelGraph& graph = value.graph();
  return std::any_of(from(first), from(end), [&](const Write& write) {
    return write.output == value || graph.storage(write.output).place.overlaps(graph.storage(value).place);
  });
}

void NodeGroup::add(const Node& node) {
  const auto note = [](RangesByMemory& memory, const std::vector<Buffer>& values) {
    for (const Buffer value : values) {
      const ByteRange bytes = ByteRange::of(value);
      memory[bytes.memory].add(bytes.begin, bytes.end);
    }
  };
  note(touched_, node.inputs);
  note(touched_, node.outputs);
  note(written_, node.outputs);
  communicates_ = communicates_ || node.lane == Lane::communication;
}

bool NodeGroup::is_ordered_with(const Node& node) const {
  const auto meets = [](const RangesByMemory& memory, const std::vector<Buffer>& values) {
    return std::ranges::any_of(values, [&](Buffer value) {
      const ByteRange bytes = ByteRange::of(value);
      const auto ranges = memory.find(bytes.memory);
      return ranges != memory.end() && ranges->second.first_gap(bytes.begin, bytes.end - bytes.begin) > bytes.begin;
    });
  };
  return meets(written_, node.inputs) || meets(touched_, node.outputs) ||
         (communicates_ && node.lane == Lane::communication);
}

}  // namespace lockstep

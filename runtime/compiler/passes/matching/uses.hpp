// Indices of a graph's nodes by the buffers that they touch, which spare passes a search through the whole graph.
#pragma once

#include <map>
#include <set>
#include <span>
#include <vector>

#include "runtime/compiler/graph/kernel_graph.hpp"
#include "runtime/compiler/graph/ranges.hpp"

namespace lockstep {

// Who writes and who reads each buffer, as the graph stood when this was made and as far as change() was told since.
class Uses {
 public:
  explicit Uses(KernelGraph& graph);

  // By the nodes' indices. A persistent buffer, which a pass must leave as it is, has no writer: -1.
  int writer_index(Buffer value) const { return writers_[value.id()]; }
  const std::set<int>& reader_indices(Buffer value) const { return readers_[value.id()]; }

  // These three are null if there is none. A persistent buffer has no sole reader either.
  Node* writer(Buffer value) const;
  Node* first_reader(Buffer value) const;
  Node* sole_reader(Buffer value) const;
  std::vector<Node*> readers(Buffer value) const;

  // Lets `edit` change these nodes of the graph.
  template <class Edit>
  void change(std::span<Node> nodes, Edit edit) {
    for (const Node& node : nodes) forget(node);
    edit();
    for (const Node& node : nodes) note(node);
  }
  template <class Edit>
  void change(Node& node, Edit edit) {
    change({&node, 1}, edit);
  }

 private:
  void forget(const Node& node);
  void note(const Node& node);

  KernelGraph& graph_;
  std::vector<int> writers_;
  std::vector<std::set<int>> readers_;
};

// When which memory is written, persistent or not.
class Writes {
 public:
  explicit Writes(const std::vector<Node>& nodes);

  // Whether a node from index `first` up to `end` writes any of the memory of `value`.
  bool change(Buffer value, int first, int end) const;

 private:
  struct Write {
    int node;
    Buffer output;
  };
  std::map<const void*, std::vector<Write>> by_memory_;
};

// What some nodes read and write.
class NodeGroup {
 public:
  void add(const Node& node);
  // Whether `node` and any of them must keep their order.
  bool is_ordered_with(const Node& node) const;

 private:
  using RangesByMemory = std::map<const void*, Ranges>;
  RangesByMemory written_, touched_;
  bool communicates_ = false;
};

}  // namespace lockstep

#include "runtime/compiler/passes/schedule/interleaving.hpp"

#include <algorithm>
#include <utility>

#include "runtime/compiler/graph/history.hpp"
#include "runtime/compiler/passes/matching/patterns.hpp"

namespace lockstep {
namespace {

// For each node, the last on another lane that it must follow, or -1.
std::vector<int> last_awaited(const std::vector<Node>& nodes) {
  History history;
  std::vector<int> last(nodes.size());
  for (int index = 0; index < std::ssize(nodes); ++index) {
    const Node& node = nodes[index];
    LaneIndices conflicts;
    for (const Buffer input : node.inputs) history.read(ByteRange::of(input), index, node.lane, conflicts);
    for (const Buffer output : node.outputs) history.write(ByteRange::of(output), index, node.lane, conflicts);
    conflicts.of(node.lane) = -1;
    last[index] = std::ranges::max(conflicts);
  }
  return last;
}

}  // namespace

void interleave_communication(KernelGraph& graph) {
  const auto communicates = [](const Node& node) { return node.lane == Lane::communication; };
  // A layer's own collectives work on temporaries.
  const auto is_of_a_bucket = [&](const Node& node) { return communicates(node) && is_persistent(node.result()); };
  std::vector<Node>& nodes = graph.nodes();
  const auto buckets = std::ranges::find_if(nodes, is_of_a_bucket);
  if (buckets == nodes.end()) return;
  const std::vector<int> awaited = last_awaited(nodes);

  std::vector<Node> merged;
  auto work = nodes.begin(), bucket = buckets;  // the first of each that is not in `merged`
  for (; bucket != nodes.end() && communicates(*bucket); ++bucket) {
    if (const auto ready = nodes.begin() + (awaited[bucket - nodes.begin()] + 1); ready > work) {
      const auto collective = std::find_if(ready, buckets, communicates);
      if (collective == buckets) break;
      std::move(std::exchange(work, collective + 1), collective + 1, std::back_inserter(merged));
    }
    merged.push_back(std::move(*bucket));
  }
  std::move(work, buckets, std::back_inserter(merged));
  std::move(bucket, nodes.end(), std::back_inserter(merged));
  nodes = std::move(merged);
}

}  // namespace lockstep

#include "runtime/replica/batch_graph.hpp"

namespace lockstep {

void DataRules::add(const ColumnPtr& column, const ValueRule& rule, const ColumnPtr& steps) {
  columns.emplace_back(column, rule);
  if (steps) lengths[column] = steps;
}

std::map<ColumnPtr, Checksum> DataRules::check(const World& world) const {
  std::map<ColumnPtr, Checksum> parts;
  for (const auto& [column, rule] : columns) {
    const Column* steps = lengths.contains(column) ? lengths.at(column).get() : nullptr;
    parts[column] = check_values(*column, rule, steps, world.rank(), world.size());
  }
  return parts;
}

BatchGraph::BatchGraph(Replica& owner, Loader& source, bool training)
    : replica(owner),
      loader(source),
      kernels(owner.target(training)),
      slots(source.deal(kernels)),
      lower(kernels, {owner.parameters, slots.cursor, &source.carried(), owner.peers()}) {}

}  // namespace lockstep

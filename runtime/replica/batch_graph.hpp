#pragma once

#include <map>
#include <vector>

#include "runtime/compiler/lowering/lowering.hpp"
#include "runtime/data/loading/loader.hpp"
#include "runtime/data/schema/validation.hpp"
#include "runtime/replica/replica.hpp"

namespace lockstep {

// What a traced model demands of its data.
struct DataRules {
  std::vector<std::pair<ColumnPtr, ValueRule>> columns;
  std::map<ColumnPtr, ColumnPtr> lengths;  // of those columns that are padded

  // `steps` is null if all of the column counts.
  void add(const ColumnPtr& column, const ValueRule& rule, const ColumnPtr& steps = nullptr);
  // Checks this rank's part of each column, and returns those parts' checksums.
  std::map<ColumnPtr, Checksum> check(const World& world) const;
};

// What the inputs, the model and the heads of one micro-batch add their kernels to.
struct BatchGraph {
  BatchGraph(Replica& owner, Loader& source, bool training);

  Replica& replica;
  Loader& loader;
  KernelGraph kernels;
  BatchSlots slots;
  Lowering lower;
  DataRules rules;
};

}  // namespace lockstep

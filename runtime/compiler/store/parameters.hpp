#pragma once

#include <array>
#include <deque>
#include <string>
#include <unordered_map>
#include <vector>

#include "runtime/compiler/graph/kernel_graph.hpp"
#include "runtime/compiler/store/parameter.hpp"
#include "runtime/compiler/store/patterns.hpp"

namespace lockstep {

struct StoreRules {
  Patterns freeze{};
  std::vector<Patterns> groups{};  // the optimizer's; the first match counts
  bool keeps_average = false;      // of the trainable weights, which programs that do not train then read
};

// The device's side of Bank::statistics.
struct StatisticRegions {
  // A step works on `pending`. At its end that replaces `settled`, or if the step is skipped, the other way round.
  std::shared_ptr<Region> settled = make_region(0), pending = make_region(0);
  bool differ_between_ranks = false;  // then the ranks settle on their mean
};

// The store of a model's tensors. It decides where each one lies, and allocates nothing.
class Parameters {
 public:
  // Each weight starts at a multiple of this: 256 bytes in bf16.
  static constexpr size_t kAlignment = 128;

  explicit Parameters(StoreRules rules = {});
  Parameters(const Parameters&) = delete;
  Parameters& operator=(const Parameters&) = delete;

  // These add the tensor, or return the one of that name. It is frozen unless its first use is in training, so a model
  // that only infers is frozen as a whole. A table that is only looked up needs no `working_type` but float32.
  const Parameter& declare(Parameter parameter, bool training);
  const Parameter& declare_statistic(const std::string& name, int64_t count, float value, bool training);
  // Whether the rules say that the tensor of this name never changes.
  bool freezes(const std::string& name) const { return matches(rules_.freeze, name); }

  // The tensor as the kernels of `graph` read it, with its working copy if it has one.
  Buffer buffer_of(const Parameter& parameter, KernelGraph& graph) const;
  // The reverse, for a trainable one.
  const Parameter& owner_of(Buffer weights) const;

  // The weights, frozen or not, without the statistics.
  const std::deque<Parameter>& all() const { return weights_; }
  const std::vector<const Parameter*>& trainable() const { return trainable_; }
  // All that a file of weights holds.
  const std::vector<const Parameter*>& tensors() const { return tensors_; }
  const Parameter* find(const std::string& name) const;

  size_t floats(Bank bank) const { return floats_.at(static_cast<size_t>(bank)); }
  // Bank::trainable as the optimizer leaves it, and as evaluation reads it. They are the same without an average.
  const WeightRegions& raw() const { return raw_; }
  const WeightRegions& used() const { return used_; }
  bool keeps_average() const { return rules_.keeps_average; }
  // Their bf16 regions mirror the bank from here on: tables at its start, which are only looked up, have no copy.
  size_t copies_begin() const { return copies_begin_; }

  StatisticRegions statistics;

 private:
  const Parameter& add(std::deque<Parameter>& list, Parameter parameter, Bank bank, size_t size);

  StoreRules rules_;
  std::deque<Parameter> weights_, statistics_;
  std::vector<const Parameter*> trainable_, tensors_;
  std::unordered_map<std::string, const Parameter*> by_name_;
  std::array<size_t, 3> floats_{};
  size_t copies_begin_ = 0;
  WeightRegions raw_, used_;
};

}  // namespace lockstep

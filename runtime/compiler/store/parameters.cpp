#include "runtime/compiler/store/parameters.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"

namespace lockstep {

Parameters::Parameters(StoreRules rules)
    : rules_(std::move(rules)), used_(rules_.keeps_average ? WeightRegions{} : raw_) {}

const Parameter& Parameters::declare(Parameter parameter, bool training) {
  if (const Parameter* known = find(parameter.name)) {
    if (known->shape != parameter.shape)
      refuse("parameter {} is used with shapes {} and {}", known->name, to_text(known->shape),
             to_text(parameter.shape));
    return *known;
  }
  parameter.stored.check_size();
  const size_t size = round_up(parameter.stored.elements_as_weight(), kAlignment);
  if (!training || freezes(parameter.name)) return add(weights_, std::move(parameter), Bank::frozen, size);

  const auto group =
      std::ranges::find_if(rules_.groups, [&](const Patterns& patterns) { return matches(patterns, parameter.name); });
  parameter.group = group == rules_.groups.end() ? 0 : static_cast<int>(group - rules_.groups.begin()) + 1;
  const Parameter& added = add(weights_, std::move(parameter), Bank::trainable, size);
  trainable_.push_back(&added);
  const size_t end = floats(Bank::trainable);
  if (added.working_type == DType::f32 && added.placement.offset == copies_begin_) copies_begin_ = end;
  for (const WeightRegions* regions : {&raw_, &used_}) {
    regions->f32->bytes = end * size_of(DType::f32);
    regions->bf16->bytes = (end - copies_begin_) * size_of(DType::bf16);
  }
  return added;
}

const Parameter& Parameters::declare_statistic(const std::string& name, int64_t count, float value, bool training) {
  if (const Parameter* known = find(name)) return *known;
  Parameter figures{name, {count}, {DType::f32, {count}}, Initializer::constant(value, count)};
  figures.is_statistic = true;
  if (!training || freezes(name))
    return add(statistics_, std::move(figures), Bank::frozen, round_up<size_t>(count, kAlignment));
  const Parameter& added = add(statistics_, std::move(figures), Bank::statistics, round_up<size_t>(count, kPack));
  statistics.pending->bytes = statistics.settled->bytes = floats(Bank::statistics) * sizeof(float);
  return added;
}

const Parameter& Parameters::add(std::deque<Parameter>& list, Parameter parameter, Bank bank, size_t size) {
  if (raw_.f32->memory) fail("{} first appears after the weights were allocated", parameter.name);
  size_t& end = floats_.at(static_cast<size_t>(bank));
  parameter.placement = {bank, std::exchange(end, end + size), size};
  if (bank == Bank::frozen)
    parameter.placement.own = {make_region(size * size_of(DType::f32)), make_region(size * size_of(DType::bf16))};
  const Parameter& added = list.emplace_back(std::move(parameter));
  tensors_.push_back(by_name_[added.name] = &added);
  return added;
}

Buffer Parameters::buffer_of(const Parameter& parameter, KernelGraph& graph) const {
  const Placement& place = parameter.placement;
  const bool training = graph.target().training;
  if (place.bank == Bank::statistics)
    return graph.persistent(parameter.stored, training ? statistics.pending : statistics.settled,
                            place.offset * sizeof(float));
  const bool is_trainable = parameter.is_trainable();
  const WeightRegions& regions = !is_trainable ? place.own : training ? raw_ : used_;
  const Buffer buffer =
      graph.persistent(parameter.stored, regions.f32, is_trainable ? place.offset * size_of(DType::f32) : 0);
  Storage& storage = graph.storage(buffer);
  storage.is_parameter = storage.needs_gradient = is_trainable;
  storage.has_zero_rows = true;
  if (parameter.working_type != DType::bf16) return buffer;
  storage.working_copy = graph.persistent(parameter.stored.with_type(DType::bf16), regions.bf16,
                                          is_trainable ? (place.offset - copies_begin_) * size_of(DType::bf16) : 0);
  graph.storage(storage.working_copy).has_zero_rows = true;
  return buffer;
}

const Parameter& Parameters::owner_of(Buffer weights) const {
  const Place& place = weights.graph().storage(weights).place;
  if (place.region != raw_.f32) fail("a buffer that holds no trainable weights was taken for a parameter");
  return **std::ranges::lower_bound(trainable_, place.offset / sizeof(float), {},
                                    [](const Parameter* parameter) { return parameter->placement.offset; });
}

const Parameter* Parameters::find(const std::string& name) const {
  const auto entry = by_name_.find(name);
  return entry == by_name_.end() ? nullptr : entry->second;
}

}  // namespace lockstep

#include "runtime/exchange/rate_table.hpp"

#include <algorithm>
#include <vector>

#include "kernels/update/update.cuh"

namespace lockstep {

static_assert(Parameters::kAlignment % UpdateWeights::kSpan == 0);

Place RateTable::marks_from(size_t offset) {
  marks_->bytes = parameters_.floats(Bank::trainable) / UpdateWeights::kSpan;
  const size_t first = offset / UpdateWeights::kSpan;
  return {marks_, first, marks_->bytes - first};
}

Place RateTable::rates() {
  rates_->bytes = (1 + job_.optimizer_groups.size()) * sizeof(GroupRates);
  return {rates_, 0, rates_->bytes};
}

void RateTable::upload(Device& device) const {
  if (is_uniform()) return;
  const Optimizer& rule = job_.optimizer;
  std::vector<unsigned char> marks(marks_->bytes);
  for (const Parameter* parameter : parameters_.trainable()) {
    const bool decays = rule.decay_norms_and_biases != 0 || parameter->shape.size() > 1;
    std::fill_n(&marks[parameter->placement.offset / UpdateWeights::kSpan],
                parameter->placement.size / UpdateWeights::kSpan, UpdateWeights::mark(parameter->group, decays));
  }
  device.copy_now(marks_->data(device), marks.data(), marks.size());
  if (!has_groups()) return;
  std::vector<GroupRates> rates{{rule.lr, rule.weight_decay}};
  for (const OptimizerGroup& group : job_.optimizer_groups)
    rates.push_back({group.lr.value_or(rule.lr), group.weight_decay.value_or(rule.weight_decay)});
  device.copy_now(rates_->data(device), rates.data(), rates_->bytes);
}

}  // namespace lockstep

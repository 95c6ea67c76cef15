#include "runtime/data/loading/widths.hpp"

#include <algorithm>

#include "runtime/data/schema/validation.hpp"

namespace lockstep {
namespace {

constexpr int kStepsLookedAt = 256;
constexpr int kNarrowest = 8;
constexpr int kRarestShare = 32;  // a width that fewer than one step in so many would take is not worth its start-up

}  // namespace

Widths::Widths(const DataSet& set, const Sharding& sharding, int steps, bool may_cut)
    : whole_batch_(Sharding::of(sharding.examples, sharding.batch, 0, 1, 0, sharding.shuffle != 0, sharding.seed)) {
  if (!may_cut || set.is_vast()) return;
  check_structure(set);
  for (const std::string& name : set.input_names()) {
    const DataSet part = set.of_input(name);
    if (!part.length || part.input->format().shape.size() < 2) continue;
    lengths_.resize(set.examples(), 1);
    // Bad lengths are refused later, with the rest of the data.
    const auto padded = static_cast<float>(part.input->format().shape[1]);
    std::ranges::transform(part.length->values(0, set.examples()), lengths_, lengths_.begin(),
                           [&](float length, float longest) {
                             return length > longest ? std::max(std::min(length, padded), longest) : longest;
                           });
  }
  if (lengths_.empty()) return;

  widths_[0] = static_cast<int>(std::ranges::max(lengths_));
  for (int width = widths_[0] * 3 / 4; width >= kNarrowest; width = width * 3 / 4) widths_.push_back(width);
  const int looked_at = std::min(steps, kStepsLookedAt);
  std::vector<int> takers(widths_.size());
  for (int step = 0; step < looked_at; ++step) ++takers[index_for(step)];
  for (size_t index = widths_.size() - 1; index > 0; --index) {
    if (takers[index] > 1 && takers[index] * kRarestShare >= looked_at) continue;
    takers[index - 1] += takers[index];
    widths_[index] = 0;
  }
  std::erase(widths_, 0);
}

size_t Widths::index_for(int step) const {
  const Cursor cursor{whole_batch_, step};
  size_t index = widths_.size() - 1;
  for (int slot = 0; index > 0 && cursor.is_filled(slot); ++slot) {
    const float length = lengths_[cursor.example(slot)];
    while (length > static_cast<float>(widths_[index])) --index;
  }
  return index;
}

}  // namespace lockstep

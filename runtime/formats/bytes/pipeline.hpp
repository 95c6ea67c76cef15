// Work on a stream of items that uses several cores, and ends as if one thread had taken the items in turn.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <utility>
#include <vector>

namespace lockstep {

enum class Order {
  any,      // several items at once
  in_turn,  // one item at a time, in the stream's order
};

template <class Item>
struct Stage {
  Order order;
  std::function<void(Item&)> work;
};

// The cores that this thread may run on, up to the number that a pipeline can keep busy.
int pipeline_threads();

// run_pipeline, for items that the caller keeps in so many `slots`.
void run_on_slots(int threads, size_t slots, const std::function<bool(size_t)>& next,
                  const std::vector<Stage<const size_t>>& stages);

// `next` fills an item in turn, or returns false at the end. Each item then passes all `stages`, and is used again.
// Throws what the earliest item threw, once those before it are through.
template <class Item>
void run_pipeline(const std::function<bool(Item&)>& next, const std::vector<Stage<Item>>& stages,
                  int threads = pipeline_threads()) {
  std::vector<Item> items(threads + threads / 2);
  std::vector<Stage<const size_t>> by_slot;
  by_slot.reserve(stages.size());
  for (const Stage<Item>& stage : stages) by_slot.push_back({stage.order, [&](size_t i) { stage.work(items[i]); }});
  run_on_slots(
      threads, items.size(), [&](size_t slot) { return next(items[slot]); }, by_slot);
}

// Cuts the range from `first` to `end` into chunks. Calls make(first, count, result) for several at once, and
// use(count, result) for each in turn.
template <class Result, class Make, class Use>
void for_each_chunk(int64_t first, int64_t end, int64_t chunk, const Make& make, const Use& use) {
  struct Item {
    int64_t first = 0, count = 0;
    Result result;
  };
  const auto next = [&](Item& item) {
    item.count = std::min(chunk, end - first);
    item.first = std::exchange(first, first + item.count);
    return item.count > 0;
  };
  run_pipeline<Item>(next, {{Order::any, [&](Item& item) { make(item.first, item.count, item.result); }},
                            {Order::in_turn, [&](Item& item) { use(item.count, item.result); }}});
}

}  // namespace lockstep

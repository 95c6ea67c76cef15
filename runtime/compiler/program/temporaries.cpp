#include "runtime/compiler/program/temporaries.hpp"

#include <algorithm>
#include <map>
#include <set>
#include <stdexcept>

#include "kernels/matmul/matmul.hpp"
#include "runtime/compiler/graph/memory_plan.hpp"
#include "runtime/compiler/passes/matching/patterns.hpp"

namespace lockstep {
namespace {

// Reusing memory makes the new owner wait for the old one. To keep lanes apart, small buffers are never reused, and
// those that another lane touches stay reserved for a few more tasks. The branch also starts early.
constexpr size_t kSmallestReused = size_t{64} << 10U;
constexpr int kSideLaneSlack = 8;
constexpr int kBranchSlack = 12;
constexpr size_t kSmallestLent = size_t{1} << 20U;

// Products this long fill a GPU many times over, so that little is gained by letting lanes run apart around them.
std::set<size_t> operands_of_long_products(const KernelGraph& graph) {
  constexpr double kLongProduct = 1e11;  // multiplications
  std::set<size_t> ids;
  for (const Node& node : graph.nodes()) {
    const auto* product = routine_of<MatmulRoutine>(&node);
    if (product == nullptr || 1.0 * product->problem().m * product->problem().n * product->problem().k < kLongProduct)
      continue;
    for (const Buffer input : node.inputs) ids.insert(input.id());
    ids.insert(node.result().id());
  }
  return ids;
}

// Large gradients lend their memory to temporaries until they are written. In the plan they lie before the arena,
// kept apart by gaps that nothing may take.
class Lenders {
 public:
  Lenders(const KernelGraph& graph, std::vector<Lifetime>& lifetimes) {
    const int count = static_cast<int>(graph.nodes().size());
    std::set<int> seen;
    for (int index = 0; index < count; ++index) {
      for (const Buffer value : graph.nodes()[index].outputs) {
        const Storage& storage = graph.storage(value);
        const size_t bytes = storage.spec.bytes() / kPlanAlignment * kPlanAlignment;
        if (!storage.is_free_until_written || bytes < kSmallestLent || !seen.insert(value.id()).second) continue;
        places_[end_] = storage.place;
        lifetimes.push_back({bytes, index, count, end_, true});
        lifetimes.push_back({kPlanAlignment, 0, count, end_ + bytes, true});
        end_ += bytes + kPlanAlignment;
      }
    }
  }

  size_t end() const { return end_; }

  Place place_of(const Lifetime& lifetime, const std::shared_ptr<Region>& arena) const {
    if (lifetime.offset >= end_) return {arena, lifetime.offset - end_, lifetime.bytes};
    const auto& [start, lent] = *std::prev(places_.upper_bound(lifetime.offset));
    return {lent.region, lent.offset + lifetime.offset - start, lifetime.bytes};
  }

 private:
  std::map<size_t, Place> places_;
  size_t end_ = 0;
};

std::vector<Lifetime> lifetimes_of(const KernelGraph& graph, std::span<const Task> tasks, DeviceKind device) {
  const int count = static_cast<int>(tasks.size());
  std::vector<Lifetime> lifetimes(graph.buffer_count() + count);  // the tensors, then each task's scratch
  const std::set<size_t> freed_at_once = operands_of_long_products(graph);
  const auto use = [&](size_t which, size_t bytes, int index) {
    Lifetime& lifetime = lifetimes[which];
    const bool is_small = bytes < kSmallestReused;
    const Lane lane = device == DeviceKind::cpu || freed_at_once.contains(which) ? Lane::compute : tasks[index].lane;
    const int lead = lane == Lane::branch ? kBranchSlack : 0;
    const int slack = lane <= Lane::branch ? lead : kSideLaneSlack;
    lifetime.bytes = bytes;
    if (lifetime.first < 0) lifetime.first = is_small ? 0 : std::max(index - lead, 0);
    lifetime.last = std::max(lifetime.last, is_small ? count : index + slack);
  };
  for (int index = 0; index < count; ++index) {
    for (const auto* values : {&graph.nodes()[index].inputs, &graph.nodes()[index].outputs}) {
      for (const Buffer value : *values) {
        if (!graph.storage(value).is_persistent()) use(value.id(), graph.storage(value).bytes(), index);
      }
    }
    use(graph.buffer_count() + index, tasks[index].kernel.scratch_bytes, index);
  }
  return lifetimes;
}

}  // namespace

std::vector<Place> lay_out_temporaries(const KernelGraph& graph, std::span<const Task> tasks, DeviceKind device,
                                       const std::shared_ptr<Region>& arena) {
  std::vector<Lifetime> lifetimes = lifetimes_of(graph, tasks, device);
  std::vector<Place> places(lifetimes.size());
  const Lenders lenders(graph, lifetimes);
  const size_t needed = plan_memory(lifetimes) - lenders.end();
  if (needed > arena->bytes && arena->memory) throw std::logic_error("a program outgrows an arena that is in use");
  arena->bytes = std::max(arena->bytes, needed);
  for (size_t index = 0; index < places.size(); ++index) places[index] = lenders.place_of(lifetimes[index], arena);
  return places;
}

}  // namespace lockstep

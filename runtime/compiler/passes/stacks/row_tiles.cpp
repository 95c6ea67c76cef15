#include "runtime/compiler/passes/stacks/row_tiles.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>

#include "runtime/compiler/graph/memory_plan.hpp"
#include "runtime/compiler/passes/matching/patterns.hpp"
#include "runtime/compiler/passes/stacks/side_by_side.hpp"
#include "runtime/compiler/passes/stacks/slab_schedule.hpp"
#include "runtime/compiler/passes/stacks/stages.hpp"
#include "runtime/compiler/passes/stacks/wires.hpp"

namespace lockstep {
namespace {

constexpr int kWarps = kTileThreads / 32;
constexpr int kMostPlaces = 6;
constexpr int kWarpgroupRows = 64;
constexpr int kAnyReach = std::numeric_limits<int>::max();

struct Tile {
  int pitch = 0;
  Lifetime lifetime{};  // in levels
};

// A stage that lies more than `reach` levels after a value's producer reads it from device memory.
class TilePlan {
 public:
  TilePlan(const std::vector<TileStage>& stages, const std::set<int>& wanted, int tile_rows, int reach)
      : stages_(stages), tile_rows_(tile_rows) {
    for (size_t index = 0; index < stages.size(); ++index) {
      for (size_t output = 0; output < stages[index].node.outputs.size() && !stages[index].leaves_parts(); ++output)
        place(index, output, wanted, reach);
    }
    std::ranges::stable_sort(stages_, {},
                             [](const TileStage& stage) { return std::pair(stage.level, stage.product == nullptr); });
    for (const TileStage& stage : stages_) {
      for (int slab = 0; stage.product != nullptr && slab < weight_in(stage).slabs(); ++slab) {
        slabs_.push_back({stage.node["b"].id(), weight_in(stage).stored(slab)});
        slab_bytes_ = std::max(slab_bytes_, round_up<int>(slabs_.back().slab.bytes(), kPlanAlignment));
      }
    }
    std::vector<Lifetime> lifetimes;
    lifetimes.reserve(tiles_.size());
    for (const auto& entry : tiles_) lifetimes.push_back(entry.second.lifetime);
    tile_bytes_ = static_cast<int>(plan_memory(lifetimes));
    for (size_t i = 0; auto& entry : tiles_) entry.second.lifetime = lifetimes[i++];
  }

  // How many slabs a block can hold beside its tiles, up to what is of use.
  int places(const GpuTraits& gpu) const {
    return std::min({(gpu.shared_bytes() - tile_bytes_) / slab_bytes_, static_cast<int>(slabs_.size()), kMostPlaces});
  }

  RowTilesKernel join(int rows, int places) {
    tiles_at_ = places * slab_bytes_;
    blocks_ = ceil_div(rows, tile_rows_);
    rows_per_block_ = ceil_div(rows, blocks_);
    RowTilesKernel kernel;
    for (TileStage& stage : stages_) {
      if (sums_rows(stage.node)) kernel.sums.push_back(leave_parts(stage.node));
      if (stage.is_weight_gradient()) leave_gradient_in_parts(stage.node, blocks_, kernel.sums);
      for (size_t i = 0; i < stage.node.outputs.size(); ++i) {
        if (!stage.is_tile[stage.node.inputs.size() + i]) wires_.add_output(stage.node.outputs[i]);
      }
    }
    const SlabSchedule schedule = schedule_slabs(slabs_, places, slab_bytes_);
    std::span turns(schedule.turns);
    std::vector<Part> parts;
    for (size_t index = 0; index < stages_.size(); ++index) {
      const TileStage& stage = stages_[index];
      const bool is_product = stage.product != nullptr;
      Part& part = parts.emplace_back(is_product                   ? product_part(stage, turns)
                                      : stage.is_weight_gradient() ? gradient_part(stage, rows)
                                      : stage.node.routine         ? portable_part(stage, rows)
                                                                   : copy_part(stage));
      // A product meets anyway, as it waits for its weights.
      part.wiring.meets_first = !is_product && index > 0 && stages_[index - 1].level < stage.level ? 1 : 0;
    }
    // The first level's loads, which all else waits for, must not queue behind the weights.
    auto place = parts.begin() + std::ranges::count(stages_, 0, &TileStage::level);
    for (const SlabFetch& fetch : schedule.at_start) {
      Wiring wiring{};
      place = parts.insert(place, Part::of(wired(fetch, wiring)));
      place++->wiring = wiring;
    }
    KernelSource frame = source_of(RowTiles<>{rows_per_block_}, blocks_, kTileThreads);
    frame.shared_bytes = tiles_at_ + tile_bytes_;
    frame.fills_multiprocessor = true;
    kernel.node =
        wires_.node(fmt::format("{} x {} rows, {} stages", blocks_, rows_per_block_, stages_.size()), frame, parts);
    return kernel;
  }

 private:
  SlabbedWeight weight_in(const TileStage& stage) const {
    const GpuTraits& gpu = stage.node.result().graph().target().gpu;
    return weight_of(*stage.product, gpu.capability == 90 ? tile_rows_ / kWarpgroupRows : 0);
  }

  void place(size_t producer, size_t output, const std::set<int>& wanted, int reach) {
    const Buffer value = stages_[producer].node.outputs[output];
    const int level = stages_[producer].level;
    bool is_stored = wanted.contains(value.id()) || is_persistent(value);
    bool meets_product = false;
    bool has_fixed_pitch = false;
    std::vector<std::pair<size_t, size_t>> users{{producer, stages_[producer].node.inputs.size() + output}};
    for (size_t index = producer + 1; index < stages_.size(); ++index) {
      const TileStage& reader = stages_[index];
      for (size_t input = 0; input < reader.node.inputs.size(); ++input) {
        if (reader.node.inputs[input] != value) continue;
        const bool is_near = reader.level - level <= reach || reader.is_factor(input, "a");
        is_stored |= !is_near;
        if (is_near) users.emplace_back(index, input);
      }
    }
    for (const auto& user : users) {
      const TileStage& stage = stages_[user.first];
      meets_product |= stage.multiplies();
      has_fixed_pitch |= stage.node.routine && stage.node.routine->row_wise_body();
    }
    if (is_stored && !meets_product && users.size() == 1) return;

    Tile& tile = tiles_[value.id()];
    tile.pitch = meets_product && !has_fixed_pitch ? banked_pitch(value.cols()) : value.spec().pitch();
    tile.lifetime = {static_cast<size_t>(tile_rows_) * tile.pitch * size_of(value.type()), level, level + 1};
    for (const auto& [index, buffer] : users) {
      stages_[index].is_tile[buffer] = true;
      tile.lifetime.last = std::max(tile.lifetime.last, stages_[index].level);
    }
    if (is_stored)
      stages_.push_back({.node = {nullptr, {value}, {value}}, .level = level + 1, .is_tile = {true, false}});
  }

  // Lets `sum` write a row for each block, and returns the node that adds those up.
  Node leave_parts(Node& sum) const {
    const MapRoutine& map = *routine_of<MapRoutine>(&sum);
    const Buffer parts = sum.result().graph().temporary({DType::f32, {blocks_, map.result.cols}});
    Node total{sum_of_parts(parts.layout(), map.result), {parts}, sum.outputs};
    sum = {std::make_shared<MapRoutine>(Traversal::sum_rows, map.expression, parts.layout()), sum.inputs, {parts}};
    return total;
  }

  void wire(const TileStage& stage, Wiring& wiring) {
    for (size_t index = 0; const Buffer value : stage.buffers()) {
      const size_t buffer = index++;
      if (stage.is_factor(buffer, "b")) continue;  // its weight comes in slabs
      if (!stage.is_tile[buffer]) {
        wires_.join(wiring, value);
        continue;
      }
      const Tile& tile = tiles_.at(value.id());
      wiring.wires[wiring.count++] = {-1, tiles_at_ + static_cast<int>(tile.lifetime.offset),
                                      tile.pitch * size_of(value.type())};
    }
  }

  Layout layout_of(const TileStage& stage, size_t buffer) const {
    const Buffer value = stage.buffers()[buffer];
    Layout layout = value.layout();
    if (stage.is_tile[buffer]) layout.pitch = tiles_.at(value.id()).pitch;
    return layout;
  }

  Part copy_part(const TileStage& stage) {
    Part part = Part::of(
        CopyTile{layout_of(stage, TileStage::kCopySource), layout_of(stage, TileStage::kCopyResult), rows_per_block_});
    wire(stage, part.wiring);
    return part;
  }

  SlabFetch wired(SlabFetch fetch, Wiring& wiring) {
    if (fetch.slab.rows > 0)
      wires_.join(wiring, Buffer(stages_.front().node.result().graph(), std::exchange(fetch.buffer, wiring.count)));
    return fetch;
  }

  // Takes its own from the front of `turns`.
  Part product_part(const TileStage& stage, std::span<const SlabTurn>& turns) {
    TileProduct body{weight_in(stage),
                     tile_rows_,
                     layout_of(stage, stage.node.position_of("a")).pitch,
                     layout_of(stage, stage.node.position_of("c")),
                     stage.has_gate ? layout_of(stage, stage.gate_position()) : Layout{},
                     stage.activation,
                     stage.product->bias ? 1 : 0,
                     stage.has_gate ? 1 : 0,
                     rows_per_block_,
                     {}};
    Wiring wiring{};
    wire(stage, wiring);
    for (int slab = 0; slab < body.weight.slabs(); ++slab, turns = turns.subspan(1))
      body.turns[slab] = {turns[0].place, turns[0].later_fetches, wired(turns[0].fetch, wiring)};
    Part part = Part::of(body);
    part.wiring = wiring;
    return part;
  }

  Part gradient_part(const TileStage& stage, int rows) {
    const MatmulProblem& product = routine_of<MatmulRoutine>(&stage.node)->problem();
    Part part = Part::of(
        TileGradient{rows, product.m, product.n, rows_per_block_, layout_of(stage, stage.node.position_of("a")).pitch,
                     layout_of(stage, stage.node.position_of("b")).pitch, stage.node.outputs.size() > 1 ? 1 : 0});
    wire(stage, part.wiring);
    return part;
  }

  Part portable_part(const TileStage& stage, int rows) {
    Part part;
    if (const auto* given = routine_of<MapRoutine>(&stage.node)) {
      MapRoutine map = *given;
      for (size_t index = 0; const Buffer value : stage.buffers()) {
        Layout& layout = index < stage.node.inputs.size() ? map.expression.operands[index].layout : map.result;
        if (stage.is_tile[index++]) layout.pitch = tiles_.at(value.id()).pitch;
      }
      part = Part::of(map.body());
    } else if (const auto body = stage.node.routine->row_wise_body()) {
      part = Part::of(*body);
    }
    part.wiring.items_per_block = sums_rows(stage.node) ? part.items / blocks_ : part.items / rows * rows_per_block_;
    part.wiring.first_warp = next_warp_;
    next_warp_ = (next_warp_ + std::min(ceil_div(part.wiring.items_per_block * part.team_size, 32), kWarps)) % kWarps;
    wire(stage, part.wiring);
    return part;
  }

  std::vector<TileStage> stages_;
  std::map<int, Tile> tiles_;  // by value
  Wires wires_;
  std::vector<SlabUse> slabs_;
  int tile_rows_, slab_bytes_ = 0, tile_bytes_ = 0, tiles_at_ = 0;
  int blocks_ = 0, rows_per_block_ = 0, next_warp_ = 0;
};

// Whether the stages make its factors, and a block's part of it is at most half as large as the block's rows of those.
bool pays_on_chip(const Node& gradient, const std::vector<Node>& nodes, int tile_rows) {
  const MatmulProblem& p = routine_of<MatmulRoutine>(&gradient)->problem();
  const auto is_made = [&](Buffer factor) {
    return std::ranges::any_of(nodes, [&](const Node& node) { return std::ranges::count(node.outputs, factor) > 0; });
  };
  return std::max(p.m, p.n) <= kSlab && 4 * p.m * p.n <= tile_rows * (p.m + p.n) &&
         std::ranges::all_of(gradient.inputs, is_made);
}

}  // namespace

std::optional<RowTilesKernel> join_in_row_tiles(const std::vector<Node>& nodes,
                                                const std::vector<Node>& weight_gradients, int rows,
                                                std::set<int> wanted) {
  const GpuTraits& gpu = nodes.front().result().graph().target().gpu;
  const int enough = std::max(16, power_of_two_for(ceil_div(rows, gpu.multiprocessors), 256));
  const auto join = [&](const std::vector<TileStage>& stages, int tile_rows, int reach) {
    TilePlan plan(stages, wanted, tile_rows, reach);
    return plan.places(gpu) >= 2 ? std::optional(plan.join(rows, plan.places(gpu))) : std::nullopt;
  };

  std::vector<Node> all = nodes;
  all.insert(all.end(), weight_gradients.begin(), weight_gradients.end());
  for (int tile_rows = enough; tile_rows >= 16 && !weight_gradients.empty(); tile_rows /= 2) {
    if (!std::ranges::all_of(weight_gradients, [&](const Node& one) { return pays_on_chip(one, nodes, tile_rows); }))
      break;
    if (auto kernel = join(stages_of(all, wanted), tile_rows, kAnyReach)) return kernel;
  }

  for (const Node& gradient : weight_gradients) {
    for (const Buffer factor : gradient.inputs) wanted.insert(factor.id());
  }
  const std::vector<TileStage> stages = stages_of(nodes, wanted);
  for (int tile_rows = enough; tile_rows >= 16; tile_rows /= 2) {
    for (const int reach : {kAnyReach, 2}) {
      if (reach != kAnyReach && tile_rows > kWarpgroupRows) break;  // smaller tiles that keep more on chip are faster
      if (auto kernel = join(stages, tile_rows, reach)) {
        kernel->weight_gradients = weight_gradients;
        return kernel;
      }
    }
  }
  return std::nullopt;
}

}  // namespace lockstep

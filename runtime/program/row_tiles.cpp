#include "runtime/program/row_tiles.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <map>

#include "runtime/program/memory_plan.hpp"
#include "runtime/program/patterns.hpp"
#include "runtime/program/slab_schedule.hpp"
#include "runtime/program/uses.hpp"
#include "runtime/program/wires.hpp"

namespace lockstep {
namespace {

constexpr int kWarps = kTileThreads / 32;
constexpr int kMostPlaces = 6;

SlabbedWeight weight_of(const MatmulProblem& product) {
  return {product.n, product.k, product.b.pitch, product.b.transposed ? 0 : 1};
}

// A node without an operation is a copy between a tile and device memory.
struct Stage {
  Node node;
  const MatmulProblem* product = nullptr;
  Activation activation = Activation::identity;  // that follows the product
  bool has_gate = false;                         // whether it is that activation's slope, at the last input

  int level = 0;                // stages of one level do not depend on each other
  std::vector<bool> is_tile{};  // for each input, then each output

  std::vector<Value> buffers() const {
    std::vector<Value> all = node.inputs;
    all.insert(all.end(), node.outputs.begin(), node.outputs.end());
    return all;
  }
};

struct Tile {
  int pitch = 0;
  Lifetime lifetime{};  // in levels
};

void assign_levels(std::vector<Stage>& stages) {
  for (auto stage = stages.begin(); stage != stages.end(); ++stage) {
    stage->is_tile.resize(stage->buffers().size());
    for (const Stage& earlier : std::span(stages.begin(), stage)) {
      if (are_ordered(earlier.node, stage->node)) stage->level = std::max(stage->level, earlier.level + 1);
    }
  }
}

// A stage that lies more than `reach` levels after a value's producer reads it from device memory.
class TilePlan {
 public:
  TilePlan(const std::vector<Stage>& stages, const std::set<int>& wanted, int tile_rows, int reach)
      : stages_(stages), tile_rows_(tile_rows) {
    for (size_t index = 0; index < stages.size(); ++index) {
      for (size_t output = 0; output < stages[index].node.outputs.size() && !sums_rows(stages[index].node); ++output)
        place(index, output, wanted, reach);
    }
    std::ranges::stable_sort(stages_, {},
                             [](const Stage& stage) { return std::pair(stage.level, stage.product == nullptr); });
    for (const Stage& stage : stages_) {
      for (int slab = 0; stage.product != nullptr && slab < weight_of(*stage.product).slabs(); ++slab) {
        slabs_.push_back({stage.node.inputs[1].id(), weight_of(*stage.product).stored(slab)});
        slab_bytes_ = std::max(slab_bytes_, round_up<int>(slabs_.back().slab.bytes_on_chip(), kPlanAlignment));
      }
    }
    std::vector<Lifetime> lifetimes;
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
    for (Stage& stage : stages_) {
      if (sums_rows(stage.node)) kernel.sums.push_back(leave_parts(stage.node));
      for (size_t i = 0; i < stage.node.outputs.size(); ++i) {
        if (!stage.is_tile[stage.node.inputs.size() + i]) wires_.add_output(stage.node.outputs[i]);
      }
    }
    const SlabSchedule schedule = schedule_slabs(slabs_, places, slab_bytes_);
    std::span turns(schedule.turns);
    std::vector<Part> parts;
    for (size_t index = 0; index < stages_.size(); ++index) {
      const Stage& stage = stages_[index];
      const bool is_product = stage.product != nullptr;
      Part& part = parts.emplace_back(is_product             ? product_part(stage, turns)
                                      : stage.node.operation ? portable_part(stage, rows)
                                                             : copy_part(stage));
      // A product meets anyway, as it waits for its weights.
      part.wiring.meets_first = !is_product && index > 0 && stages_[index - 1].level < stage.level ? 1 : 0;
    }
    // The first level's loads, which all else waits for, must not queue behind the weights.
    auto place = parts.begin() + std::ranges::count(stages_, 0, &Stage::level);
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
  void place(size_t producer, size_t output, const std::set<int>& wanted, int reach) {
    const Value value = stages_[producer].node.outputs[output];
    const int level = stages_[producer].level;
    bool is_stored = wanted.contains(value.id()) || value.graph().tensor(value).is_persistent();
    bool meets_product = false;
    bool has_fixed_pitch = false;
    std::vector<std::pair<size_t, size_t>> users{{producer, stages_[producer].node.inputs.size() + output}};
    for (size_t index = producer + 1; index < stages_.size(); ++index) {
      const Stage& reader = stages_[index];
      for (size_t input = 0; input < reader.node.inputs.size(); ++input) {
        if (reader.node.inputs[input] != value) continue;
        const bool is_near = reader.level - level <= reach || (reader.product != nullptr && input == 0);
        is_stored |= !is_near;
        if (is_near) users.emplace_back(index, input);
      }
    }
    for (const auto& user : users) {
      const Stage& stage = stages_[user.first];
      meets_product |= stage.product != nullptr;
      has_fixed_pitch |= stage.node.operation && stage.node.operation->row_wise_body();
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
    const MapOperation& map = *operation_of<MapOperation>(&sum);
    const Value parts = sum.outputs[0].graph().temporary({DType::f32, {blocks_, map.result.cols}});
    Node total{std::make_shared<MapOperation>(MapOperation::of(Traversal::sum_rows, parts.layout(), map.result)),
               {parts},
               sum.outputs};
    sum = {std::make_shared<MapOperation>(Traversal::sum_rows, map.expression, parts.layout()), sum.inputs, {parts}};
    return total;
  }

  void wire(const Stage& stage, Wiring& wiring) {
    for (size_t index = 0; const Value value : stage.buffers()) {
      const size_t buffer = index++;
      if (stage.product != nullptr && buffer == 1) continue;  // its weight comes in slabs
      if (!stage.is_tile[buffer]) {
        wires_.join(wiring, value);
        continue;
      }
      const Tile& tile = tiles_.at(value.id());
      wiring.wires[wiring.count++] = {-1, tiles_at_ + static_cast<int>(tile.lifetime.offset),
                                      tile.pitch * size_of(value.type())};
    }
  }

  Layout layout_of(const Stage& stage, size_t buffer) const {
    const Value value = stage.buffers()[buffer];
    Layout layout = value.layout();
    if (stage.is_tile[buffer]) layout.pitch = tiles_.at(value.id()).pitch;
    return layout;
  }

  Part copy_part(const Stage& stage) {
    Part part = Part::of(CopyTile{layout_of(stage, 0), layout_of(stage, 1), rows_per_block_});
    wire(stage, part.wiring);
    return part;
  }

  SlabFetch wired(SlabFetch fetch, Wiring& wiring) {
    if (fetch.slab.rows > 0)
      wires_.join(wiring, Value(stages_[0].node.outputs[0].graph(), std::exchange(fetch.buffer, wiring.count)));
    return fetch;
  }

  // Takes its own from the front of `turns`.
  Part product_part(const Stage& stage, std::span<const SlabTurn>& turns) {
    const size_t inputs = stage.node.inputs.size();
    TileProduct body{weight_of(*stage.product),
                     tile_rows_,
                     layout_of(stage, 0).pitch,
                     layout_of(stage, inputs),
                     stage.has_gate ? layout_of(stage, inputs - 1) : Layout{},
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

  Part portable_part(const Stage& stage, int rows) {
    Part part;
    if (const auto* given = operation_of<MapOperation>(&stage.node)) {
      MapOperation map = *given;
      for (size_t index = 0; const Value value : stage.buffers()) {
        Layout& layout = index < stage.node.inputs.size() ? map.expression.operands[index].layout : map.result;
        if (stage.is_tile[index++]) layout.pitch = tiles_.at(value.id()).pitch;
      }
      part = Part::of(map.body());
    } else {
      part = Part::of(stage.node.operation->row_wise_body().value());
    }
    part.wiring.items_per_block = sums_rows(stage.node) ? part.items / blocks_ : part.items / rows * rows_per_block_;
    part.wiring.first_warp = next_warp_;
    next_warp_ = (next_warp_ + std::min(ceil_div(part.wiring.items_per_block * part.team_size, 32), kWarps)) % kWarps;
    wire(stage, part.wiring);
    return part;
  }

  std::vector<Stage> stages_;
  std::map<int, Tile> tiles_;  // by value
  Wires wires_;
  std::vector<SlabUse> slabs_;
  int tile_rows_, slab_bytes_ = 0, tile_bytes_ = 0, tiles_at_ = 0;
  int blocks_ = 0, rows_per_block_ = 0, next_warp_ = 0;
};

// Lets the product take over `map`, its result's only reader, if that is an activation or applies one's slope.
bool take_over(Stage& stage, const Node& node) {
  const MapOperation* map = as_map(node);
  const Value y = stage.node.outputs[0];
  if (map == nullptr || map->traversal != Traversal::elements || stage.product->relu ||
      node.outputs[0].spec() != y.spec())
    return false;
  const std::span code(map->expression.code, map->expression.size);
  const auto has = [&](Opcode opcode) { return std::ranges::count(code, opcode, &Instruction::opcode) == 1; };
  const auto slope = std::ranges::find(code, Opcode::slope, &Instruction::opcode);
  if (code.size() == 2 && has(Opcode::activate)) {
    stage.activation = static_cast<Activation>(code[1].variant);
  } else if (code.size() == 4 && node.inputs.size() == 2 && has(Opcode::slope) && has(Opcode::multiply) &&
             !stage.product->bias) {
    const Value gate = node.inputs[code[slope->a].operand];
    if (gate == y || gate.spec() != y.spec() || y.type() != DType::bf16) return false;
    stage.activation = static_cast<Activation>(slope->variant);
    stage.has_gate = true;
    stage.node.inputs.push_back(gate);
  } else {
    return false;
  }
  stage.node.outputs = node.outputs;
  return true;
}

std::vector<Stage> stages_of(const std::vector<Node>& nodes, const std::set<int>& wanted) {
  const auto has = [](const std::vector<Value>& values, Value value) { return std::ranges::count(values, value) > 0; };
  const auto is_passed_on = [&](Value value) {
    return !wanted.contains(value.id()) && !value.graph().tensor(value).is_persistent() &&
           std::ranges::count_if(nodes, [&](const Node& node) { return has(node.inputs, value); }) == 1;
  };
  std::vector<Stage> stages;
  for (const Node& node : nodes) {
    const auto feeder = std::ranges::find_if(stages, [&](const Stage& other) {
      return other.product != nullptr && other.activation == Activation::identity &&
             has(node.inputs, other.node.outputs[0]) && is_passed_on(other.node.outputs[0]);
    });
    if (feeder != stages.end() && take_over(*feeder, node)) {
      std::rotate(feeder, feeder + 1, stages.end());  // the gate may have been made in between
      continue;
    }
    Stage stage{node, as_narrow_product(node)};
    if (stage.product != nullptr && stage.product->relu) stage.activation = Activation::relu;
    const Value x = stage.product != nullptr ? node.inputs[0] : Value{};
    if (x && std::ranges::none_of(nodes, [&](const Node& other) { return has(other.outputs, x); })) {
      stage.node.inputs[0] = x.graph().temporary(x.spec());  // a product needs its rows in a tile
      stages.push_back({{nullptr, {x}, {stage.node.inputs[0]}}});
    }
    stages.push_back(stage);
  }
  assign_levels(stages);
  return stages;
}

}  // namespace

const MatmulProblem* as_narrow_product(const Node& node) {
  const auto* operation = operation_of<MatmulOperation>(&node);
  if (operation == nullptr) return nullptr;
  const MatmulProblem& p = operation->problem();
  const Value x = node.inputs[0];
  const Value y = node.outputs[0];
  const bool has_whole_rows = !p.a.transposed && p.m == x.rows() && p.m == y.rows() && p.k == x.spec().pitch() &&
                              p.n == y.spec().pitch() && p.k % kPack == 0 && p.n % kPack == 0;
  const bool is_narrow = std::max(p.n, p.k) <= kWidestRow && p.n * p.k <= kMostNarrowWeights &&
                         weight_of(p).slabs() <= TileProduct::kMostSlabs;
  const auto is_fixed = [](Value weight) { return weight.graph().tensor(weight).is_persistent(); };
  const bool suits = p.is_plain() && p.input_type == DType::bf16 && has_whole_rows && is_narrow &&
                     std::all_of(node.inputs.begin() + 1, node.inputs.end(), is_fixed);
  return suits ? &p : nullptr;
}

std::optional<RowTilesKernel> join_in_row_tiles(const std::vector<Node>& nodes, int rows, const std::set<int>& wanted) {
  const std::vector<Stage> stages = stages_of(nodes, wanted);
  const GpuTraits& gpu = nodes.front().outputs.front().graph().options().gpu;
  const int enough = std::max(16, power_of_two_for(ceil_div(rows, gpu.multiprocessors), 256));
  for (int tile_rows = enough; tile_rows >= 16; tile_rows /= 2) {
    for (const int reach : {std::numeric_limits<int>::max(), 2}) {
      TilePlan plan(stages, wanted, tile_rows, reach);
      if (plan.places(gpu) >= 2) return plan.join(rows, plan.places(gpu));
    }
  }
  return std::nullopt;
}

}  // namespace lockstep

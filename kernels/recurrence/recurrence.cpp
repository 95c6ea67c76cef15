#include "kernels/recurrence/recurrence.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "kernels/core/portable.hpp"
#include "kernels/fallback/fallback.hpp"
#include "kernels/matmul/matmul.hpp"
#include "kernels/recurrence/stepwise.cuh"

namespace lockstep {
namespace {

MatmulProblem phase_product(const Sweep& sweep, int phase) {
  // Padded sizes are faster. With two phases they would reach past the phase's own rows of the weight.
  const int exact = sweep.cell.gates_in(phase) * sweep.units;
  const int gates = sweep.cell.phases() == 1 ? pitch_for(exact) : exact;
  const int units = pitch_for(sweep.units);
  const MatmulOperand gate_side{CellStep::gate_side(sweep).pitch *
                                (CellStep::feeds_from_saved(sweep) ? sweep.steps : 1)};
  const MatmulOperand unit_side{CellStep::unit_side(sweep).pitch};
  const MatmulOperand weight{.pitch = sweep.weight().pitch,
                             .transposed = sweep.backward == 0,
                             .offset = int64_t{Cell::first_gate(phase)} * sweep.units * sweep.weight().pitch};
  if (sweep.backward != 0) return {sweep.batch, units, gates, gate_side, weight, unit_side, sweep.type, sweep.type};
  return {sweep.batch, gates, units, unit_side, weight, gate_side, sweep.type, sweep.type};
}

class StepwiseEngine {
 public:
  StepwiseEngine(Device& device, const Sweep& sweep)
      : sweep_(sweep),
        vector_bytes_(
            round_up<size_t>(size_t{1} * sweep.batch * CellStep::gate_side(sweep).pitch * size_of(sweep.type), 256)),
        start_(prepare_portable(device, CellStep{sweep, CellStep::kStart})),
        end_(sweep.backward != 0 ? prepare_portable(device, CellStep{sweep, CellStep::kEnd})
                                 : Kernel{[](const Call&) {}}) {
    for (int phase = 0; phase < sweep.cell.phases(); ++phase) {
      products_.push_back(device.prepare(phase_product(sweep, phase)));
      cells_.push_back(
          prepare_portable(device, CellStep{sweep, phase, sweep.units % CellStep::kWide == 0 ? CellStep::kWide : 1}));
    }
  }

  size_t scratch_bytes() const {
    return 2 * vector_bytes_ + std::ranges::max(products_, {}, &Kernel::scratch_bytes).scratch_bytes;
  }

  void load() const {
    start_.load();
    end_.load();
    for (const Kernel& cell : cells_) cell.load();
  }

  void run(Call call) const {
    auto* scratch = static_cast<std::byte*>(call.scratch);
    call.buffers.at[CellStep::kProduct] = scratch;
    call.buffers.at[CellStep::kFed] = scratch + vector_bytes_;
    Call product{{{scratch + vector_bytes_, call.buffers.at[ForwardSlot::weight], scratch}},
                 scratch + 2 * vector_bytes_,
                 call.stream};
    const int phases = sweep_.cell.phases();
    const int turns = sweep_.steps * phases;
    start_.run(call);
    for (int i = 0; i < turns; ++i) {
      const int turn = sweep_.backward != 0 ? turns - 1 - i : i;
      call.buffers.argument = turn / phases;
      if (sweep_.backward == 0) products_[turn % phases].run(product);
      cells_[turn % phases].run(call);
      if (CellStep::feeds_from_saved(sweep_)) {
        const int saved = sweep_.cell.has_one_gradient() ? BackwardSlot::projected : BackwardSlot::recurrent;
        product.buffers.at[0] = sweep_.wide().address(call.buffers.at[saved], turn, 0);
      }
      if (sweep_.backward != 0) products_[turn % phases].run(product);
    }
    end_.run(call);
  }

 private:
  Sweep sweep_;
  size_t vector_bytes_;
  Kernel start_, end_;
  std::vector<Kernel> products_, cells_;
};

}  // namespace

Kernel prepare_stepwise(Device& device, const Sweep& sweep) {
  const auto engine = std::make_shared<StepwiseEngine>(device, sweep);
  return {[engine](const Call& call) { engine->run(call); }, engine->scratch_bytes(), [engine] { engine->load(); }};
}

Kernel prepare_persistent(Device& device, const PersistentSweep& plan) {
  KernelSource source = source_of(plan, plan.groups() * plan.group_blocks(), kSweepThreads);
  source.shared_bytes = plan.shared_bytes();
  source.fills_multiprocessor = true;
  source.cluster_blocks = plan.in_cluster != 0 ? plan.group_blocks() : 0;
  source.cooperative = plan.in_cluster == 0;
  // Forward, the mailboxes' padding is multiplied by zero weights, so it must be finite.
  if (source.cooperative)
    source.zeroed_scratch_bytes = plan.sweep.backward != 0 ? plan.counter_bytes() : plan.scratch_bytes();
  const Kernel kernel = device.prepare(source);
  const auto run = [launch = kernel.run](Call call) {
    call.buffers.at[ForwardSlot::scratch] = call.scratch;
    launch(call);
  };
  return {run, static_cast<size_t>(plan.scratch_bytes()), kernel.load};
}

// Only the device knows which clusters it can launch, and it can only be asked about a kernel that is loaded.
Kernel RecurrenceRoutine::prepare(Device& device) const {
  using Maker = std::function<Kernel()>;
  const auto persistent_or = [&device](const std::optional<PersistentSweep>& plan, const Maker& other) {
    return plan ? with_fallback(
                      device, [&] { return prepare_persistent(device, *plan); }, other)
                : other();
  };
  const Maker stepwise = [&device, sweep = sweep_] { return prepare_stepwise(device, sweep); };
  if (!plan_) return stepwise();
  return persistent_or(plan_, [=, &device, sweep = sweep_, sharers = sharers_] {
    return persistent_or(choose_portable_plan(sweep, device.gpu(), sharers), stepwise);
  });
}

std::string RecurrenceRoutine::name() const {
  const std::string engine =
      plan_ ? fmt::format("persistent in {} x {} {}, {} streams", plan_->groups(), plan_->group_blocks(),
                          plan_->in_cluster != 0 ? "clustered blocks" : "blocks", plan_->streams)
            : "stepwise";
  return fmt::format("Recurrence{} {}x{}x{} {}", sweep_.backward != 0 ? " gradient" : "", sweep_.batch, sweep_.steps,
                     sweep_.units, engine);
}

}  // namespace lockstep

#include "kernels/recurrence/recurrence.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "kernels/matmul/matmul.hpp"
#include "layers/ops/linear.hpp"
#include "layers/ops/recurrence.hpp"
#include "runtime/compiler/lowering/linear.hpp"
#include "runtime/compiler/lowering/rules.hpp"

namespace lockstep {
namespace {

// Of a state, or of its gradient.
struct Halves {
  Buffer h{}, c{};
};

struct SweepOperands {
  Cell cell;
  Buffer x, lengths, weight_ih, weight_hh, bias_ih, bias_hh;
  Halves first;
  bool reversed, has_twin;
};

struct Results {
  Buffer sequence;
  Halves last;
};

// Adds one sweep, forward and backward. The products with the input, and the weights' gradients, are single large
// matrix products outside the loop over time.
class SweepKernels {
 public:
  explicit SweepKernels(const SweepOperands& inputs)
      : in_(inputs),
        graph_(&inputs.x.graph()),
        x_(emit::working_copy(inputs.x)),
        weight_ih_(emit::working_copy(inputs.weight_ih)),
        weight_hh_(emit::working_copy(inputs.weight_hh)) {
    const Shape& shape = in_.x.shape();
    sweep_ = {in_.cell,
              graph_->compute_type(),
              static_cast<int>(shape[0]),
              static_cast<int>(shape[1]),
              in_.weight_hh.cols(),
              in_.reversed ? 1 : 0,
              0,
              0,
              0,
              0,
              0};
    sweep_.cell.approximate = sweep_.type == DType::bf16 ? 1 : 0;
    if (std::max(shape[0], shape[1]) * sweep_.wide().pitch > kLargestCount) {
      refuse(
          "its gates are past the limit of {} elements in one step or in one sequence; make the layer smaller, or "
          "the sequences shorter, or set train.micro_batch",
          kLargestCount);
    }
  }

  std::vector<Buffer> forward(Lowering& lower) {
    Sweep sweep = sweep_;
    const std::vector inputs{in_.x, in_.weight_ih, in_.weight_hh, in_.bias_ih, in_.bias_hh, in_.first.h, in_.first.c};
    const bool taped = graph_->target().training && std::ranges::any_of(inputs, [&](Buffer input) {
                         return input && graph_->storage(input).needs_gradient;
                       });
    sweep.keeps_tape = taped ? 1 : 0;
    const Buffer projected = graph_->without_gradients([&] {
      return graph_->on(twin_lane(), [&] {
        return lower(linear(lower.input(x_), lower.input(in_.weight_ih), lower.input(in_.bias_ih)));
      });
    });
    out_ = {sequence(sweep.narrow(), true), {state(), state()}};
    tape_ = {sequence(sweep.wide(), taped), sequence(sweep.narrow(), taped),
             sequence(sweep.memory(), taped && sweep.cell.has_memory())};
    add(sweep, in_.first, {projected, in_.bias_hh},
        {out_.last.h, out_.last.c, out_.sequence, tape_.gates, tape_.previous, tape_.memory});
    graph_->define_gradient(inputs, {out_.sequence, out_.last.h, out_.last.c},
                            [*this](Gradients& gradients) { backward(gradients); });
    return {out_.sequence, out_.last.h, out_.last.c};
  }

 private:
  struct Tape {
    Buffer gates, previous, memory;
  };

  void backward(Gradients& gradients) const {
    Sweep sweep = sweep_;
    const Buffer dy = gradients.of(out_.sequence);
    sweep.backward = 1;
    sweep.given_output_gradient = dy ? 1 : 0;
    const bool shared = sweep.cell.has_one_gradient();
    const Halves first{state(), state()};
    const Buffer projected = sequence(sweep.wide(), true);
    const Buffer own_recurrent = sequence(sweep.wide(), !shared);
    add(sweep, {gradients.of(out_.last.h), gradients.of(out_.last.c)},
        {dy ? emit::working_copy(dy) : in_.lengths, tape_.gates, tape_.previous, tape_.memory},
        {first.h, first.c, projected, own_recurrent});

    const Buffer recurrent = shared ? projected : own_recurrent;
    Buffer bias;
    gradients.add(in_.weight_hh, [&] { return recurrent_weight_gradient(recurrent); });
    gradients.add(in_.weight_ih, [&] { return emit::linear_weight_gradient(projected, x_); });
    gradients.add(in_.bias_ih, [&] { return bias = emit::sum_all_rows(projected); });
    gradients.add(in_.bias_hh, [&] { return shared && bias ? bias : emit::sum_all_rows(recurrent); });
    // The reversed twin comes first here. Its product must not hold up the other sweep on the compute lane.
    gradients.add(in_.x, [&] {
      return graph_->on(twin_lane(), [&] { return emit::linear_input_gradient(projected, weight_ih_); });
    });
    gradients.add(in_.first.h, [&] { return first.h; });
    gradients.add(in_.first.c, [&] { return first.c; });
  }

  // Each phase's gates meet the vector that the phase multiplied.
  Buffer recurrent_weight_gradient(Buffer gates) const {
    if (sweep_.cell.phases() == 1) return emit::linear_weight_gradient(gates, tape_.previous);
    const Buffer result = graph_->temporary(in_.weight_hh.spec().with_type(DType::f32));
    for (int phase = 0; phase < sweep_.cell.phases(); ++phase) {
      const Buffer fed = phase == 0 ? tape_.previous : tape_.memory;
      const int first = Cell::first_gate(phase) * sweep_.units;
      const MatmulProblem problem{sweep_.cell.gates_in(phase) * sweep_.units,
                                  fed.spec().pitch(),
                                  gates.rows(),
                                  {.pitch = gates.spec().pitch(), .transposed = true, .offset = first},
                                  {fed.spec().pitch()},
                                  {.pitch = result.spec().pitch(), .offset = int64_t{first} * result.spec().pitch()},
                                  sweep_.type,
                                  DType::f32};
      graph_->add(std::make_shared<MatmulRoutine>(problem), {{"a", gates}, {"b", fed}, {"c", result}});
    }
    return result;
  }

  Lane twin_lane() const { return in_.has_twin && in_.reversed ? Lane::branch : Lane::compute; }

  // Absent inputs are stood in for by the lengths, and absent outputs by a single number, to keep the slots fixed.
  void add(Sweep sweep, const Halves& start, const std::vector<Buffer>& others,
           const std::vector<Buffer>& outputs) const {
    const auto given = [&](Buffer part, int& flag) {
      flag = part ? 1 : 0;
      return part ? emit::cast(part, DType::f32) : in_.lengths;
    };
    std::vector inputs{weight_hh_, in_.lengths, given(start.h, sweep.given_h), given(start.c, sweep.given_c)};
    inputs.insert(inputs.end(), others.begin(), others.end());
    const int sharers = in_.has_twin ? 2 : 1;
    const auto plan = choose_plan(sweep, graph_->target().gpu, sharers);
    // Two cooperative grids could each hold multiprocessors that the other waits for.
    const Lane lane = plan && plan->in_cluster == 0 ? Lane::compute : twin_lane();
    graph_->on(lane, [&] { graph_->add(std::make_shared<RecurrenceRoutine>(sweep, plan, sharers), inputs, outputs); });
  }

  Buffer state() const { return graph_->temporary({DType::f32, {sweep_.batch, sweep_.units}}); }

  Buffer sequence(const Layout& layout, bool is_used) const {
    return graph_->temporary({layout.type, is_used ? Shape{sweep_.batch, sweep_.steps, layout.cols} : Shape{1}});
  }

  SweepOperands in_;
  KernelGraph* graph_;
  Buffer x_, weight_ih_, weight_hh_;
  Sweep sweep_{};
  Results out_;
  Tape tape_;
};

std::vector<Buffer> lower_recurrence(Lowering& lower, const Operation& op) {
  return SweepKernels({.cell = cell_of(op),
                       .x = lower(op["x"]),
                       .lengths = lower(op["lengths"]),
                       .weight_ih = lower(op["weight_ih"]),
                       .weight_hh = lower(op["weight_hh"]),
                       .bias_ih = lower(op["bias_ih"]),
                       .bias_hh = lower(op["bias_hh"]),
                       .first = {lower(op["h"]), lower(op["c"])},
                       .reversed = op.flag("reversed"),
                       .has_twin = op.flag("has_twin")})
      .forward(lower);
}

}  // namespace

LoweringRules recurrence_rules() { return {{"recurrence", lower_recurrence}}; }

}  // namespace lockstep

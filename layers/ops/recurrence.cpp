#include "layers/ops/recurrence.hpp"

#include "kernels/core/error.hpp"
#include "kernels/matmul/matmul.hpp"
#include "kernels/recurrence/recurrence.hpp"
#include "layers/graph/gradients.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/linear.hpp"

namespace lockstep {
namespace {

// Traces one sweep, forward and backward. The products with the input, and the weights' gradients, are single large
// matrix products outside the loop over time.
class SweepTrace {
 public:
  explicit SweepTrace(const SweepInputs& inputs)
      : in_(inputs),
        graph_(&inputs.x.graph()),
        x_(working_copy(inputs.x)),
        weight_ih_(working_copy(inputs.weight_ih)),
        weight_hh_(working_copy(inputs.weight_hh)) {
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
  }

  SweepOutputs forward() {
    Sweep sweep = sweep_;
    const bool taped = graph_->options().training;
    sweep.keeps_tape = taped ? 1 : 0;
    const Value projected = graph_->without_gradients(
        [&] { return graph_->on(twin_lane(), [&] { return linear(x_, in_.weight_ih, in_.bias_ih); }); });
    out_ = {sequence(sweep.narrow(), true), {state(), state()}};
    tape_ = {sequence(sweep.wide(), taped), sequence(sweep.narrow(), taped),
             sequence(sweep.memory(), taped && sweep.cell.has_memory())};
    add(sweep, in_.first, {projected, in_.bias_hh},
        {out_.last.h, out_.last.c, out_.sequence, tape_.gates, tape_.previous, tape_.memory});
    graph_->define_gradient({in_.x, in_.weight_ih, in_.weight_hh, in_.bias_ih, in_.bias_hh, in_.first.h, in_.first.c},
                            {out_.sequence, out_.last.h, out_.last.c},
                            [*this](Gradients& gradients) { backward(gradients); });
    return {out_.sequence, {out_.last.h, sweep.cell.has_c() ? out_.last.c : Value{}}};
  }

 private:
  struct Tape {
    Value gates, previous, memory;
  };

  void backward(Gradients& gradients) const {
    Sweep sweep = sweep_;
    const Value dy = gradients.of(out_.sequence);
    sweep.backward = 1;
    sweep.given_output_gradient = dy ? 1 : 0;
    const bool shared = sweep.cell.has_one_gradient();
    const State first{state(), state()};
    const Value projected = sequence(sweep.wide(), true);
    const Value own_recurrent = sequence(sweep.wide(), !shared);
    add(sweep, {gradients.of(out_.last.h), gradients.of(out_.last.c)},
        {dy ? working_copy(dy) : in_.lengths, tape_.gates, tape_.previous, tape_.memory},
        {first.h, first.c, projected, own_recurrent});

    const Value recurrent = shared ? projected : own_recurrent;
    Value bias;
    gradients.add(in_.weight_hh, [&] { return recurrent_weight_gradient(recurrent); });
    gradients.add(in_.weight_ih, [&] { return linear_weight_gradient(projected, x_); });
    gradients.add(in_.bias_ih, [&] { return bias = sum_all_rows(projected); });
    gradients.add(in_.bias_hh, [&] { return shared && bias ? bias : sum_all_rows(recurrent); });
    // The reversed twin comes first here. Its product must not hold up the other sweep on the compute lane.
    gradients.add(
        in_.x, [&] { return graph_->on(twin_lane(), [&] { return linear_input_gradient(projected, weight_ih_); }); });
    gradients.add(in_.first.h, [&] { return first.h; });
    gradients.add(in_.first.c, [&] { return first.c; });
  }

  // Each phase's gates meet the vector that the phase multiplied.
  Value recurrent_weight_gradient(Value gates) const {
    if (sweep_.cell.phases() == 1) return linear_weight_gradient(gates, tape_.previous);
    const Value result = graph_->temporary(in_.weight_hh.spec().with_type(DType::f32));
    for (int phase = 0; phase < sweep_.cell.phases(); ++phase) {
      const Value fed = phase == 0 ? tape_.previous : tape_.memory;
      const int first = Cell::first_gate(phase) * sweep_.units;
      const MatmulProblem problem{sweep_.cell.gates_in(phase) * sweep_.units,
                                  fed.spec().pitch(),
                                  gates.rows(),
                                  {.pitch = gates.spec().pitch(), .transposed = true, .offset = first},
                                  {fed.spec().pitch()},
                                  {.pitch = result.spec().pitch(), .offset = first * result.spec().pitch()},
                                  sweep_.type,
                                  DType::f32};
      graph_->add(std::make_shared<MatmulOperation>(problem), {gates, fed}, {result});
    }
    return result;
  }

  Lane twin_lane() const { return in_.has_twin && in_.reversed ? Lane::branch : Lane::compute; }

  // Absent inputs are stood in for by the lengths, and absent outputs by a single number, to keep the slots fixed.
  void add(Sweep sweep, const State& start, const std::vector<Value>& others, const std::vector<Value>& outputs) const {
    const auto given = [&](Value part, int& flag) {
      flag = part ? 1 : 0;
      if (part && part.shape() != Shape{sweep.batch, sweep.units}) {
        refuse("a recurrent state has shape {}, but must be [{}, {}]", to_text(part.shape()), sweep.batch, sweep.units);
      }
      return part ? graph_->without_gradients([&] { return cast(part, DType::f32); }) : in_.lengths;
    };
    std::vector inputs{weight_hh_, in_.lengths, given(start.h, sweep.given_h), given(start.c, sweep.given_c)};
    inputs.insert(inputs.end(), others.begin(), others.end());
    const int sharers = in_.has_twin ? 2 : 1;
    const auto plan = choose_plan(sweep, graph_->options().gpu, sharers);
    // Two cooperative grids could each hold multiprocessors that the other waits for.
    const Lane lane = plan && plan->in_cluster == 0 ? Lane::compute : twin_lane();
    graph_->on(lane,
               [&] { graph_->add(std::make_shared<RecurrenceOperation>(sweep, plan, sharers), inputs, outputs); });
  }

  Value state() const { return graph_->temporary({DType::f32, {sweep_.batch, sweep_.units}}); }

  Value sequence(const Layout& layout, bool is_used) const {
    return graph_->temporary({layout.type, is_used ? Shape{sweep_.batch, sweep_.steps, layout.cols} : Shape{1}});
  }

  SweepInputs in_;
  Graph* graph_;
  Value x_, weight_ih_, weight_hh_;
  Sweep sweep_{};
  SweepOutputs out_;
  Tape tape_;
};

}  // namespace

SweepOutputs sweep(const SweepInputs& inputs) {
  if (slope_needs_input(inputs.cell.activation) || slope_needs_input(inputs.cell.gate_activation)) {
    refuse("a cell's activations must be tanh, sigmoid, relu or identity");
  }
  if (inputs.first.c && !inputs.cell.has_c()) refuse("only an LSTM has a cell state");
  return SweepTrace(inputs).forward();
}

}  // namespace lockstep

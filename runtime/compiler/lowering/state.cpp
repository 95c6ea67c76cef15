#include "runtime/compiler/lowering/state.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "kernels/recurrence/carry.cuh"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/kinds.hpp"
#include "runtime/compiler/lowering/rules.hpp"

namespace lockstep {
namespace {

// Its readers decide how it is stored.
std::vector<Buffer> lower_parameter(Lowering& lower, const Operation& op) {
  const Value value = op.result();
  const std::vector<const Operation*>& readers = lower.readers_of(value);
  const auto looks_up = [&](const Operation* reader) {
    return (reader->is("embedding") || reader->is("add_positions")) && (*reader)["table"] == value;
  };
  const auto convolves = [&](const Operation* reader) { return convolves_with(*reader, value); };
  const auto convolution = std::ranges::find_if(readers, convolves);
  Parameters& store = lower.surroundings().parameters;
  const Spec stored{DType::f32,
                    convolution == readers.end() ? value.shape() : stored_filter_shape(**convolution, lower.target())};
  const Parameter wanted{
      .name = op.get<std::string>("name"),
      .shape = op.get<Shape>("file_shape"),
      .stored = stored,
      .initializer = op.get<Initializer>("initializer"),
      .working_type = std::ranges::all_of(readers, looks_up) ? DType::f32 : lower.target().compute_type,
      .is_filter = is_filter(op)};
  const Parameter& parameter = store.declare(wanted, lower.target().training);
  return {store.buffer_of(parameter, lower.kernels())};
}

std::vector<Buffer> lower_statistic(Lowering& lower, const Operation& op) {
  Parameters& store = lower.surroundings().parameters;
  const bool is_measured =
      lower.target().training && std::ranges::none_of(lower.readers_of(op.result()), [&](const Operation* reader) {
        return reader->is("batch_norm") && has_frozen_statistics(*reader, store);
      });
  const Parameter& figures =
      store.declare_statistic(op.get<std::string>("name"), op.result().cols(), op.get<float>("value"), is_measured);
  return {store.buffer_of(figures, lower.kernels())};
}

std::vector<Buffer> lower_assign(Lowering& lower, const Operation& op) {
  const Value destination = op["destination"];
  if (!is_frozen(destination, lower.surroundings().parameters)) emit::assign(lower(destination), lower(op["x"]));
  return {};
}

Buffer store_of(Lowering& lower, const Operation& op, const Spec& state) {
  CarriedStates* carried = lower.surroundings().carried;
  if (carried == nullptr) refuse("state can only be carried between the batches of a data set");
  const auto& name = op.get<std::string>("name");
  std::shared_ptr<Region>& store = carried->stores[name];
  if (!store) store = make_region(state.bytes() * carried->micro_batches);
  carried->units[name] = state.cols();
  return lower.kernels().opaque(store);
}

std::vector<Buffer> lower_carried(Lowering& lower, const Operation& op) {
  KernelGraph& graph = lower.kernels();
  const Spec& state = op.result().spec();
  return {graph.on(graph.next_side_lane(), [&] {
    return graph.compute(portable(CarryState{state.layout(), 0}),
                         {lower.surroundings().cursor, store_of(lower, op, state)}, state);
  })};
}

std::vector<Buffer> lower_carry(Lowering& lower, const Operation& op) {
  KernelGraph& graph = lower.kernels();
  graph.on(graph.next_side_lane(), [&] {
    const Buffer state = emit::cast(lower(op["x"]), DType::f32);
    graph.add(portable(CarryState{state.layout(), 1}), {lower.surroundings().cursor, state},
              {store_of(lower, op, state.spec())});
  });
  return {};
}

}  // namespace

bool is_frozen(Value tensor, const Parameters& store) {
  const Operation& op = tensor.producer();
  return (op.is("parameter") || op.is("statistic")) && store.freezes(op.get<std::string>("name"));
}

LoweringRules state_rules() {
  return {{"parameter", lower_parameter},
          {"statistic", lower_statistic},
          {"assign", lower_assign},
          {"carried", lower_carried},
          {"carry", lower_carry}};
}

}  // namespace lockstep

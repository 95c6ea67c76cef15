#include "runtime/exchange/costs.hpp"

#include <algorithm>
#include <numeric>

#include "kernels/convolution/convolution.hpp"
#include "kernels/matmul/matmul.hpp"
#include "kernels/update/update.cuh"

namespace lockstep {
namespace {

// Rough figures for an H100 and for a core. They are the same on every host, since all ranks must plan alike.
struct Speeds {
  double fp32_flops, bf16_flops, bytes, launches;  // per second
};
constexpr Speeds kGpu{50e12, 600e12, 2.5e12, 5e5}, kCpu{50e9, 50e9, 10e9, 1e6};

double seconds_for(const Node& node, const Speeds& speeds) {
  double bytes = 0;
  for (const auto* values : {&node.inputs, &node.outputs}) {
    for (const Buffer value : *values) bytes += static_cast<double>(value.spec().bytes());
  }
  const auto* product = dynamic_cast<const MatmulRoutine*>(node.routine.get());
  const auto* convolution = dynamic_cast<const ConvolutionRoutine*>(node.routine.get());
  // Most other nodes will be fused with a neighbour.
  if (product == nullptr && convolution == nullptr) return 0.5 * (1 / speeds.launches + bytes / speeds.bytes);
  const auto flops_of = [](const MatmulProblem& p) { return 2.0 * p.m * p.n * p.k * p.groups; };
  const double flops = product != nullptr ? flops_of(product->problem()) : convolution->problem().flops();
  const double speed = node.result().graph().compute_type() == DType::bf16 ? speeds.bf16_flops : speeds.fp32_flops;
  return 1 / speeds.launches + std::max(flops / speed, bytes / speeds.bytes);
}

StepCosts blank_costs(const Parameters& parameters) {
  StepCosts costs;
  costs.floats = parameters.floats(Bank::trainable);
  for (const Parameter* parameter : parameters.trainable()) costs.starts.push_back(parameter->placement.offset);
  costs.ready.resize(costs.starts.size());
  // A norm has two statistics, and with `sync` two collectives.
  const auto is_measured = [](const Parameter* tensor) { return tensor->placement.bank == Bank::statistics; };
  costs.pauses =
      parameters.statistics.differ_between_ranks ? 1 : std::ranges::count_if(parameters.tensors(), is_measured);
  return costs;
}

void note_write(StepCosts& costs, const Place& place, const Region& gradients, double time) {
  const size_t offset = place.offset / sizeof(float);
  if (place.region.get() != &gradients || offset >= costs.floats) return;
  double& ready = costs.ready[std::ranges::upper_bound(costs.starts, offset) - costs.starts.begin() - 1];
  ready = std::max(ready, time);
}

// A bucket that starts at a parameter also waits for those after it.
void wait_for_later_parameters(StepCosts& costs) {
  std::partial_sum(costs.ready.rbegin(), costs.ready.rend(), costs.ready.rbegin(),
                   [](double a, double b) { return std::max(a, b); });
}

double length_ms(const std::vector<TaskTime>& times) { return std::ranges::max(times, {}, &TaskTime::end_ms).end_ms; }

}  // namespace

StepCosts estimate_costs(const KernelGraph& graph, const Parameters& parameters, const Region& gradients, int moments) {
  const bool on_gpu = graph.target().device == DeviceKind::cuda;
  const Speeds& speeds = on_gpu ? kGpu : kCpu;
  StepCosts costs = blank_costs(parameters);
  std::vector<bool> is_read(graph.buffer_count());
  for (const Node& node : graph.nodes()) {
    for (const Buffer input : node.inputs) is_read[input.id()] = true;
  }
  // Fusion leaves kernels behind that will not run, such as a product that it has added again with its ReLU.
  const auto is_wanted = [&](Buffer output) { return is_read[output.id()] || graph.storage(output).is_persistent(); };
  for (const Node& node : graph.nodes()) {
    if (!node.follows_forward && std::ranges::none_of(node.outputs, is_wanted)) continue;
    const double seconds = seconds_for(node, speeds);
    costs.backward_end += seconds;
    // On a GPU a parameter's gradient shares the device with the rest of backward, and takes twice its time.
    for (const Buffer output : node.outputs)
      note_write(costs, graph.storage(output).place, gradients, costs.backward_end + (on_gpu ? seconds : 0));
  }
  wait_for_later_parameters(costs);
  for (double& ready : costs.ready) ready = std::min(ready, costs.backward_end);
  costs.read_per_float = sizeof(float) / speeds.bytes;
  costs.update_per_float = (3 + 2 * moments) * costs.read_per_float;
  return costs;
}

StepCosts measure_costs(Program& program, double step_seconds, const Parameters& parameters, const Region& gradients) {
  std::array runs{program.timeline(), program.timeline(), program.timeline()};
  const std::vector<TaskTime>& times = *std::ranges::min_element(runs, {}, length_ms);
  // The clocks stretch the program. Earlier micro-batches and the launch come before it.
  const double scale = std::min(1e-3, step_seconds / length_ms(times));
  const double before = step_seconds - scale * length_ms(times);
  StepCosts costs = blank_costs(parameters);
  const auto floats = static_cast<double>(costs.floats);
  double quickest_read = INFINITY;
  for (size_t index = 0; index < times.size(); ++index) {
    const Task& task = program.tasks()[index];
    const double end = before + scale * times[index].end_ms;
    for (const Place& place : task.writes) note_write(costs, place, gradients, end);
    if (task.name == DecideUpdate::kName) costs.backward_end = end;
    // Most of these wait for room on the device, which is no cost of theirs.
    if (task.name == SumSquares::kName) {
      const double read = static_cast<double>(task.reads[0].bytes) / sizeof(float);
      quickest_read = std::min(quickest_read, scale * (times[index].end_ms - times[index].start_ms) / read);
    }
  }
  wait_for_later_parameters(costs);
  costs.update_per_float = (step_seconds - costs.backward_end) / floats;
  costs.read_per_float = std::min(quickest_read, costs.update_per_float / 3);
  return costs;
}

}  // namespace lockstep

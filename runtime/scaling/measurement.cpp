#include "runtime/scaling/measurement.hpp"

#include <algorithm>
#include <cmath>
#include <fstream>

#include "runtime/exchange/costs.hpp"
#include "runtime/scaling/benchmark.hpp"

namespace lockstep {
namespace {

constexpr double kStragglerRatio = 1.2;
constexpr std::array kProjectedRanks{8, 64, 512};

struct Alone {
  StepCosts estimated, measured;
};

std::string processor_name() {
  std::ifstream lines("/proc/cpuinfo");
  for (std::string line; std::getline(lines, line);) {
    if (const size_t colon = line.find(": "); line.starts_with("model name") && colon != std::string::npos)
      return line.substr(colon + 2);
  }
  return "an unnamed processor";
}

// Fills in the figures that need no link. All ranks run at once, so that they compete for a host as they would.
Alone measure_alone(const Rank& rank, Job job, Measurement& result) {
  const World& world = rank.world;
  job.settings.trace_file = result.ranks == 1 ? job.settings.trace_file : "";
  Plan plan(rank, job);
  plan.start();
  const StepSpeed speed = time_steps(plan);
  std::vector<double> times(world.size());
  times[world.rank()] = speed.own_step_ms;
  world.sum(times);
  for (int other = 0; other < world.size(); ++other) result.by_rank.push_back({world.host_of(other), times[other]});
  result.straggler = find_straggler(result.by_rank);
  result.batch = plan.step().loader().sharding().batch;
  result.precision = plan.replica().compute_type == DType::bf16 ? "bf16" : "fp32";
  for (const Parameter& parameter : plan.replica().parameters.all())
    result.parameters += element_count(parameter.shape);
  result.step_ms = result.alone_ms = speed.step_ms;
  result.examples_per_s = speed.examples_per_s;

  const Exchange& exchange = plan.step().exchange();
  result.optimizer_bytes = exchange.optimizer_bytes();
  Alone alone{exchange.estimated_costs(), measure_costs(plan.step().final_program(), 1e-3 * result.alone_ms,
                                                        plan.replica().parameters, *exchange.sums().region())};
  if (const int all = rank.device->gpu().multiprocessors; all > 0)
    alone.measured.link_share = static_cast<double>(kLinkMultiprocessors) / all;
  return alone;
}

std::vector<Projection> project(const Alone& alone, const TrainSettings& settings, double alone_ms, DeviceKind device) {
  std::vector<Projection> projections;
  // A CPU's timings say nothing of a step on GPUs.
  using Links = std::vector<std::pair<const char*, Link>>;
  const Links links = device == DeviceKind::cuda ? Links{{"nvlink", kNvLink}, {"infiniband", kInfiniBand}}
                                                 : Links{{"ethernet", kEthernet}};
  for (const auto& [name, stated] : links) {
    for (const int ranks : kProjectedRanks) {
      // The stated latencies are those of 8 ranks, and grow with the depth of a tree.
      const Link link{stated.latency_us * std::log2(ranks) / 3, stated.gb_per_s};
      const ExchangeOptions options = exchange_options(settings, ranks, link);
      const double step_ms = 1e3 * predict_step(plan_exchange(alone.estimated, options), alone.measured, options);
      projections.push_back({name, link, ranks, step_ms, alone_ms / step_ms});
    }
  }
  return projections;
}

void measure_linked(const Rank& rank, const Job& job, const Alone& alone, Measurement& result) {
  Plan plan(rank, job);
  plan.start();
  const StepSpeed speed = time_steps(plan);
  const Exchange& exchange = plan.step().exchange();
  result.step_ms = speed.step_ms;
  result.examples_per_s = speed.examples_per_s;
  result.optimizer_bytes = exchange.optimizer_bytes();
  std::ranges::transform(exchange.collectives(), std::back_inserter(result.collectives), &Collective::name);

  const Watchdog::Phase timing(rank.world.watchdog(), kConnecting);
  result.communication_ms = 1e3 * time_collectives(rank, exchange.collectives());
  result.exposed_ms = std::max(result.step_ms - result.alone_ms, 0.0);
  result.hidden_ms = std::max(result.communication_ms - result.exposed_ms, 0.0);
  ExchangeOptions options = exchange.options();
  if (!result.emulated) {
    result.all_reduce = sweep_sizes(rank, Collective::Kind::all_reduce);
    result.reduce_scatter = sweep_sizes(rank, Collective::Kind::reduce_scatter);
    result.all_gather = sweep_sizes(rank, Collective::Kind::all_gather);
    options.link = fit_link(result.all_reduce);
  }
  result.link = options.link;
  result.predicted_ms = 1e3 * predict_step(exchange.schedule(), alone.measured, options);
}

}  // namespace

int find_straggler(const std::vector<RankTime>& by_rank) {
  if (by_rank.size() < 2) return -1;
  const auto slowest = std::ranges::max_element(by_rank, {}, &RankTime::alone_ms);
  std::vector<RankTime> sorted = by_rank;
  std::ranges::sort(sorted, {}, &RankTime::alone_ms);
  const double usual = sorted[(sorted.size() - 1) / 2].alone_ms;
  return slowest->alone_ms > kStragglerRatio * usual ? static_cast<int>(slowest - by_rank.begin()) : -1;
}

Measurement measure_scaling(Rank& rank, Job job, int emulated_ranks) {
  leave_out_scoring(job);
  Measurement result;
  result.emulated = emulated_ranks > 0;
  result.ranks = result.emulated ? emulated_ranks : rank.world.size();
  result.device = rank.device->name();
  result.processor = processor_name();

  std::unique_ptr<Communicator> link = std::move(rank.communicator);
  const Alone alone = measure_alone(rank, job, result);
  rank.communicator = std::move(link);
  if (rank.world.size() == 1) result.projections = project(alone, job.settings, result.alone_ms, rank.device->kind());
  if (result.emulated) {
    job.settings.touched_rows = false;  // no other rank's rows would arrive
    rank.communicator =
        make_emulated_communicator(*rank.device, job.settings.link.value_or(rank.usual_link()), emulated_ranks);
  }
  if (rank.communicator) measure_linked(rank, job, alone, result);
  return result;
}

}  // namespace lockstep

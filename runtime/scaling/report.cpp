#include "runtime/scaling/report.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cctype>
#include <set>

#include "kernels/core/error.hpp"

namespace lockstep {

NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Link, latency_us, gb_per_s)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SizeTiming, bytes, microseconds, bus_gb_per_s)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(RankTime, host, alone_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Projection, link, figures, ranks, step_ms, efficiency)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Measurement, ranks, batch, job, precision, parameters, device, processor, emulated,
                                   step_ms, examples_per_s, alone_ms, communication_ms, exposed_ms, hidden_ms,
                                   predicted_ms, straggler, optimizer_bytes, link, by_rank, collectives, all_reduce,
                                   reduce_scatter, all_gather, projections)

namespace {

std::string table(const std::string& title, const std::vector<Measurement>& series) {
  if (series.empty()) return "";
  std::string text =
      fmt::format("{}\n{:>6}{:>9}{:>10}{:>13}{:>12}{:>10}{:>12}{:>11}{:>8}{:>14}\n", title, "ranks", "batch", "step ms",
                  "examples/s", "efficiency", "alone ms", "exposed ms", "hidden ms", "hidden", "predicted ms");
  for (const Measurement& point : series) {
    text += fmt::format("{:>6}{:>9}{:>10.4g}{:>13.0f}{:>11.0f}%{:>10.4g}", point.ranks, point.batch, point.step_ms,
                        point.examples_per_s, 100 * efficiency(series, point), point.alone_ms);
    if (point.ranks > 1) {
      text += fmt::format("{:>12.3g}{:>11.3g}{:>7.0f}%{:>14.4g}", point.exposed_ms, point.hidden_ms,
                          100 * point.hidden_ms / point.communication_ms, point.predicted_ms);
    }
    text += "\n";
  }
  for (const Measurement& point : series) {
    if (point.straggler < 0) continue;
    const RankTime& slow = point.by_rank.at(point.straggler);
    text += fmt::format("Straggler among {} ranks: rank {} on {} needs {:.4g} ms alone, the fastest {:.4g} ms\n",
                        point.ranks, point.straggler, slow.host, slow.alone_ms,
                        std::ranges::min(point.by_rank, {}, &RankTime::alone_ms).alone_ms);
  }
  return text + "\n";
}

std::string caption_section(const Measurement& point) {
  return fmt::format("{}\n\n", fmt::join(caption_of(point), "\n"));
}

std::string link_section(const Measurement& point) {
  if (point.ranks == 1) return "";
  std::string text = fmt::format("A step on {} ranks takes {} collective(s): {}\n\n", point.ranks,
                                 point.collectives.size(), fmt::join(point.collectives, ", "));
  if (point.emulated) return text;
  for (const auto& [name, sweep] : kSweeps) {
    text += fmt::format("{:c}{} on {} ranks\n{:>12}{:>12}{:>12}\n", std::toupper(name[0]), name + 1, point.ranks,
                        "bytes", "us", "bus GB/s");
    for (const SizeTiming& timing : point.*sweep)
      text += fmt::format("{:>12}{:>12.1f}{:>12.3g}\n", timing.bytes, timing.microseconds, timing.bus_gb_per_s);
    text += "\n";
  }
  return text +
         fmt::format("To plan buckets for this link, set train.link to {{latency_us: {:.0f}, gb_per_s: {:.3g}}}\n\n",
                     point.link.latency_us, point.link.gb_per_s);
}

std::string projection_section(const Measurement& point) {
  if (point.projections.empty()) return "";
  std::string text = fmt::format(
      "Projection, not measured: a batch of {} per rank, from kernel times on {} and stated link figures\n"
      "{:<12}{:>12}{:>7}{:>7}{:>10}{:>12}\n",
      point.batch, point.device, "link", "latency us", "GB/s", "ranks", "step ms", "efficiency");
  for (const Projection& row : point.projections) {
    text += fmt::format("{:<12}{:>12.0f}{:>7g}{:>7}{:>10.4g}{:>11.0f}%\n", row.link, row.figures.latency_us,
                        row.figures.gb_per_s, row.ranks, row.step_ms, 100 * row.efficiency);
  }
  return text + "\n";
}

}  // namespace

std::array<std::string, 2> caption_of(const Measurement& point) {
  std::set<std::string> hosts;
  for (const RankTime& rank : point.by_rank) hosts.insert(rank.host);
  const std::string more = hosts.size() > 1 ? fmt::format(" and {} more", hosts.size() - 1) : "";
  return {
      fmt::format("Job: {}, {} parameters in {}, batch {}", point.job, point.parameters, point.precision, point.batch),
      fmt::format("Hardware: {} x {} on {}{} ({}){}", point.by_rank.size(), point.device, point.by_rank.at(0).host,
                  more, point.processor, point.emulated ? ", with an emulated link" : "")};
}

double efficiency(const std::vector<Measurement>& series, const Measurement& point) {
  if (series.size() == 1) return point.alone_ms / point.step_ms;
  return point.examples_per_s / point.ranks / (series.front().examples_per_s / series.front().ranks);
}

std::string to_text(const Measurement& point) {
  const std::string title = point.emulated ? fmt::format("One {} with an emulated link of {:g} us and {:g} GB/s",
                                                         point.device, point.link.latency_us, point.link.gb_per_s)
                                           : "Measured on " + point.device;
  return caption_section(point) + table(title, {point}) + link_section(point) + projection_section(point);
}

std::string to_text(const Scaling& scaling) {
  const std::string& device = scaling.strong.front().device;
  return caption_section(scaling.strong.back()) +
         table(fmt::format("Strong scaling on {}: the global batch stays", device), scaling.strong) +
         table(fmt::format("Weak scaling on {}: each rank's batch stays", device), scaling.weak) +
         link_section(scaling.strong.back()) + projection_section(scaling.strong.front());
}

std::string to_json_text(const Measurement& point) { return nlohmann::json(point).dump() + "\n"; }

std::string to_json_text(const Scaling& scaling) {
  nlohmann::json all{{"strong", scaling.strong}, {"weak", scaling.weak}};
  for (const auto& [name, series] : {std::pair{"strong", &scaling.strong}, {"weak", &scaling.weak}}) {
    for (size_t index = 0; index < series->size(); ++index)
      all[name][index]["efficiency"] = efficiency(*series, (*series)[index]);
  }
  return all.dump() + "\n";
}

Measurement measurement_from(const std::string& json_text) {
  try {
    return nlohmann::json::parse(json_text).get<Measurement>();
  } catch (const nlohmann::json::exception& error) {
    fail("the ranks' report cannot be read ({}); install the same lockstep on all hosts", error.what());
  }
}

}  // namespace lockstep

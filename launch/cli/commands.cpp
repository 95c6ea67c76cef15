#include "launch/cli/commands.hpp"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>

#include "kernels/core/error.hpp"
#include "kernels/system/files.hpp"
#include "launch/console/eval_output.hpp"
#include "launch/job/job_file.hpp"
#include "launch/job/starter/starter_job.hpp"
#include "launch/train.hpp"
#include "runtime/data/image_files/image_files.hpp"
#include "runtime/formats/words/names.hpp"
#include "runtime/scaling/benchmark.hpp"

namespace lockstep {
namespace {

void print_profile(const std::vector<TaskTime>& times) {
  for (const TaskTime& time : times) {
    fmt::print(stderr, "{:10.1f} us  {:<14}{}\n", 1e3 * (time.end_ms - time.start_ms), name_of(time.lane), time.name);
  }
}

void print_frozen(const Parameters& parameters, int64_t total) {
  Names names;
  int64_t count = 0;
  for (const Parameter* tensor : parameters.tensors()) {
    if (tensor->placement.bank != Bank::frozen) continue;
    names.push_back(tensor->name);
    count += tensor->is_statistic ? 0 : element_count(tensor->shape);
  }
  if (!names.empty()) fmt::print("\nFrozen: {} of {} parameters, in {}\n", count, total, listed(names));
}

void print_meanings(const Schema& schema) {
  const std::string whose = schema.name.empty() ? "" : " of " + schema.name;
  if (!schema.features.empty()) fmt::print("\nFeatures{}: {}\n", whose, listed(schema.features));
  for (const auto& [feature, values] : schema.categories)
    fmt::print("Values of {}: {}\n", shown(feature), listed(values));
  std::ranges::for_each(schema.inputs, print_meanings);
  if (!schema.classes.empty()) fmt::print("Classes{}, from 0: {}\n", whose, listed(schema.classes));
  std::ranges::for_each(schema.heads, print_meanings);
}

void print_speed(const Rank& rank, const StepSpeed& speed, size_t bytes, bool as_json) {
  if (!rank.world.is_root()) return;
  if (as_json) {
    const nlohmann::ordered_json figures{{"step_ms", speed.step_ms},
                                         {"examples_per_s", speed.examples_per_s},
                                         {"peak_device_bytes", bytes},
                                         {"ranks", rank.world.size()},
                                         {"device", rank.device->name()}};
    fmt::print("{}\n", figures.dump());
  } else {
    fmt::print("{:.4g} ms per step, {:.0f} examples/s, {} per rank on {} x {}\n", speed.step_ms, speed.examples_per_s,
               bytes_to_text(bytes), rank.world.size(), rank.device->name());
  }
}

FoldJobs jobs_of(const World& world, const Arguments& arguments) {
  FoldJobs found = read_jobs(world, arguments.subject, arguments.overrides, arguments.out);
  found.jobs[0].settings.trace_file = arguments.trace;
  return found;
}

void print_folds(const FoldJobs& folds) {
  std::vector<int> sizes(folds.jobs.size());
  std::ranges::transform(folds.jobs, sizes.begin(), [](const Job& job) { return job.test.examples(); });
  fmt::print("\n{} folds of {} examples, each with a model. This is the first.", sizes.size(), fmt::join(sizes, ", "));
}

void train_in_folds(const Rank& rank, const FoldJobs& folds, const std::filesystem::path& folder) {
  Console console(rank.world);
  const Job& job = folds.jobs[0];
  const std::string weights =
      fmt::format("{} (of each of {} folds)", job.keeps_best() ? "best" : "last", folds.jobs.size());
  const EvalOutput output{job, "out-of-fold", job.schema.examples,
                          "",  weights,       train_folds(rank, folds, {.folder = folder, .sink = &console})};
  const Watchdog::Phase scoring(rank.world.watchdog(), kScoring);
  rank.world.together([&] {
    if (rank.world.is_root()) fmt::print("{}", output.text());
  });
}

}  // namespace

Job job_of(const World& world, const Arguments& arguments) { return jobs_of(world, arguments).jobs[0]; }

void train_command(const World& world, const Arguments& arguments) {
  if (arguments.ranks || arguments.restarts || !arguments.hostfile.empty()) return supervise_training(world, arguments);
  const FoldJobs found = jobs_of(world, arguments);
  const Rank rank(world, arguments.device);
  if (found.jobs.size() > 1) return train_in_folds(rank, found, arguments.out);
  train(rank, found.jobs[0], arguments.out);
}

void check_command(const World& world, const Arguments& arguments) {
  const FoldJobs found = jobs_of(world, arguments);
  const Job& job = found.jobs[0];
  const Rank rank(world, arguments.device);
  Plan plan(rank, job);
  world.together([&] {
    for (const DataSet& set : {job.train, job.valid, job.test}) {
      for (const ColumnPtr& column : set.columns()) {
        if (holds_image_files(*column)) check_image_files(*column, world.rank(), world.size(), true);
      }
    }
  });
  if (!world.is_root()) return;
  size_t longest_name = 10;
  for (const LayerSummary& layer : plan.step().summary()) longest_name = std::max(longest_name, layer.name.size());
  const auto print_row = [&](const std::string& name, const std::string& kind, const std::string& output, auto count) {
    fmt::print("{:<{}}  {:<18}{:<20}{:>12}\n", name, longest_name, kind, output, count);
  };
  print_row("name", "layer", "output", "parameters");
  for (const std::string& input : job.train.input_names())
    print_row(input, "input", to_text(job.train.of_input(input).input->example_shape()), "");
  for (const LayerSummary& layer : plan.step().summary())
    print_row(layer.name, layer.kind, to_text(layer.output), layer.parameters);
  int64_t parameters = 0;
  for (const Parameter& parameter : plan.replica().parameters.all()) parameters += element_count(parameter.shape);
  print_row("total", "", "", parameters);
  print_frozen(plan.replica().parameters, parameters);
  print_meanings(job.schema);
  if (found.jobs.size() > 1) print_folds(found);
  fmt::print("\n{} examples, {} steps in all. The data is valid and will be {}.\n", job.train.examples(),
             plan.step().total_steps(), plan.is_resident() ? "kept on the device" : "streamed");
  fmt::print("Memory needed per rank on {} x {}: {}\n", world.size(), rank.device->name(),
             bytes_to_text(plan.device_bytes()));
}

void init_command(const World& world, const Arguments& arguments) {
  world.together([&] {
    if (!world.is_root()) return;
    const std::filesystem::path file = arguments.output;
    std::error_code ignored;
    if (std::filesystem::exists(file, ignored))
      refuse("{} exists; remove it, or choose another --output", arguments.output);
    const std::string text =
        starter_job(arguments.subject, arguments.target, std::filesystem::absolute(file).parent_path());
    write_file(file, text);
    fmt::print("{}\nThis job is in {}. Check its guesses, then train it with `lockstep train`.\n", text,
               arguments.output);
  });
}

void bench_command(const World& world, const Arguments& arguments) {
  Job job = job_of(world, arguments);
  leave_out_scoring(job);
  const Rank rank(world, arguments.device);
  if (arguments.predicts) {
    if (arguments.profile || !arguments.trace.empty()) refuse("--profile and --trace are for training; drop --predict");
    Predictor predictor(rank, job, job.train.without_targets(), false);
    return print_speed(rank, time_predictions(world, predictor), predictor.device_bytes(), arguments.json);
  }
  Plan plan(rank, job);
  plan.start();
  const StepSpeed speed = time_steps(plan);
  const auto times = arguments.profile ? plan.step().final_program().profile() : std::vector<TaskTime>{};
  if (world.is_root()) print_profile(times);
  print_speed(rank, speed, plan.device_bytes(), arguments.json);
}

}  // namespace lockstep

#include "launch/cli/commands.hpp"

#include "kernels/core/error.hpp"
#include "launch/job/job_file.hpp"
#include "runtime/train/benchmark.hpp"
#include "runtime/train/predictor.hpp"
#include "runtime/train/trainer.hpp"

namespace lockstep {
namespace {

void print_profile(const std::vector<TaskTime>& times) {
  for (const TaskTime& time : times) {
    fmt::print(stderr, "{:10.1f} us  {:<14}{}\n", 1e3 * (time.end_ms - time.start_ms), name_of(time.lane), time.name);
  }
}

}  // namespace

Job job_of(const World& world, const Arguments& arguments) {
  Job job;
  world.together([&] {
    job = read_job(arguments.subject, arguments.overrides);
    job.settings.trace_file = arguments.trace;
    world.watchdog().set_timeout(job.settings.timeout);
  });
  return job;
}

void train_command(const World& world, const Arguments& arguments) {
  if (arguments.ranks || arguments.restarts || !arguments.hostfile.empty()) return supervise_training(world, arguments);
  const Watchdog::Phase preparing(world.watchdog(), kPreparing);
  const Job job = job_of(world, arguments);
  train(Rank(world, arguments.device), job, arguments.out);
}

void check_command(const World& world, const Arguments& arguments) {
  const Job job = job_of(world, arguments);
  const Rank rank(world, arguments.device);
  Plan plan(rank, job);
  if (!world.is_root()) return;
  constexpr const char* kRow = "{:<12}{:<18}{:<20}{:>12}\n";
  fmt::print(kRow, "name", "layer", "output", "parameters");
  fmt::print(kRow, "", "input", to_text(job.train.input->example_shape()), "");
  for (const LayerSummary& layer : plan.step().summary())
    fmt::print(kRow, layer.name, layer.kind, to_text(layer.output), layer.parameters);
  int64_t parameters = 0;
  for (const Parameter& parameter : plan.replica().parameters.all()) parameters += element_count(parameter.shape);
  fmt::print(kRow, "total", "", "", parameters);
  fmt::print("\n{} examples, {} steps in all. The data is valid and will be {}.\n", job.train.examples(),
             plan.step().total_steps(), plan.is_resident() ? "kept on the device" : "streamed");
  fmt::print("Memory needed per rank on {} x {}: {}\n", world.size(), rank.device->name(),
             bytes_to_text(plan.device_bytes()));
}

void predict_command(const World& world, const Arguments& arguments) {
  TrainedModel trained;
  DataSet set;
  world.together([&] {
    trained = read_run(arguments.subject, arguments.overrides);
    set = {.input = open_array(arguments.input),
           .length = arguments.length.empty() ? nullptr : open_array(arguments.length)};
    trained.check_input(*set.input);
    std::error_code ignored;
    for (const std::string& source : {arguments.input, arguments.length}) {
      if (std::filesystem::equivalent(source, arguments.output, ignored))
        refuse("the output would overwrite the input {}", source);
    }
  });
  predict(Rank(world, arguments.device), trained.job, set, arguments.output, arguments.probabilities);
}

void generate_command(const World& world, const Arguments& arguments) {
  TrainedModel trained;
  world.together([&] { trained = read_run(arguments.subject, arguments.overrides); });
  const std::string text = generate(Rank(world, arguments.device), trained.job,
                                    static_cast<int>(trained.example_shape[0]), arguments.sampling);
  if (world.is_root()) fmt::print("{}{}", text, text.ends_with('\n') ? "" : "\n");
}

void bench_command(const World& world, const Arguments& arguments) {
  Job job = job_of(world, arguments);
  job.valid = job.test = {};
  const Rank rank(world, arguments.device);
  Plan plan(rank, job);
  plan.start();
  const StepSpeed speed = time_steps(plan);
  const auto times = arguments.profile ? plan.step().final_program().profile() : std::vector<TaskTime>{};
  if (!world.is_root()) return;
  print_profile(times);
  if (arguments.json) {
    fmt::print(
        "{{\"step_ms\": {:.5g}, \"examples_per_s\": {:.1f}, \"peak_device_bytes\": {}, \"ranks\": {}, \"device\": "
        "\"{}\"}}\n",
        speed.step_ms, speed.examples_per_s, plan.device_bytes(), world.size(), rank.device->name());
  } else {
    fmt::print("{:.4g} ms per step, {:.0f} examples/s, {} per rank on {} x {}\n", speed.step_ms, speed.examples_per_s,
               bytes_to_text(plan.device_bytes()), world.size(), rank.device->name());
  }
}

}  // namespace lockstep

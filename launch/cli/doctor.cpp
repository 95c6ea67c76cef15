// `doctor`: what the ranks run on, whether they can talk and train, and what to change.
#include <nlohmann/json.hpp>

#include <algorithm>
#include <thread>
#include <utility>

#include "comm/timing.hpp"
#include "kernels/core/error.hpp"
#include "launch/cli/commands.hpp"
#include "launch/console/standard_output.hpp"
#include "runtime/results/table.hpp"
#include "runtime/scaling/self_test.hpp"

namespace lockstep {
namespace {

using Json = nlohmann::ordered_json;

std::string one_line(const Json& json) { return json.dump(-1, ' ', false, Json::error_handler_t::replace); }

// Collective. Whether all ranks get the right sum of `count` floats, which travel as in a training step.
bool sums_correctly(const Rank& rank, size_t count) {
  Device& device = *rank.device;
  const Collective sum{.count = count};
  std::vector<float> values(count, 1);
  const Memory buffer = device.allocate(sum.bytes(), MemoryKind::device);
  const Kernel kernel = CollectiveRoutine(*rank.communicator, sum).prepare(device);
  device.copy_now(buffer.get(), values.data(), sum.bytes());
  device.stream(Lane::compute).launch(kernel, {.buffers = {.at = {buffer.get()}}});
  device.copy_now(values.data(), buffer.get(), sum.bytes());
  auto wrong = static_cast<double>(count - std::ranges::count(values, static_cast<float>(rank.world.size())));
  rank.world.sum({&wrong, 1});
  return wrong == 0;
}

// One line for each thing that this rank would have changed.
std::vector<std::string> advice_of(const Rank& rank) {
  const Binding& cores = rank.binding;
  const bool on_gpu = rank.device->kind() == DeviceKind::cuda;
  const auto when = [](bool applies, const char* text) { return std::string(applies ? text : ""); };
  return {
      when(!on_gpu, "No GPU is in use. To learn why, pass --device cuda."),
      when(rank.world.size() == 1, "This is one rank. To test several, pass --ranks, or run it under mpirun or srun."),
      when(rank.gpus_are_shared, "Ranks share a GPU and take turns on it. Start one rank per GPU."),
      when(on_gpu && cuda_device_count() > rank.world.local_size(), "A host has idle GPUs. Start one rank per GPU."),
      when(cores.in_use.size() == 1,
           "A rank has one core, which its loader must share. Pass --cpus-per-task to srun, or --bind-to none to "
           "mpirun."),
      when(!cores.near_gpu.empty() && !std::ranges::includes(cores.near_gpu, cores.in_use),
           "A rank runs on cores far from its GPU. Allow it those near the GPU, as srun --gres-flags=enforce-binding "
           "does."),
      when(std::cmp_greater(rank.world.local_size(), std::thread::hardware_concurrency()),
           "A host has more ranks than cores. Start fewer."),
  };
}

// Each check is collective. It prints what it finds at once, since the next may hang, and keeps it for --json.
class Examination {
 public:
  Examination(const World& world, bool as_json) : world_(world), as_json_(as_json) {}

  void list_versions() {
    versions_ = world_.all_gather(fmt::format("lockstep {}, {}, {}, {}", LOCKSTEP_VERSION, World::mpi_version(),
                                              cuda_versions(), nccl_version()));
    say("{}\n\n", versions_[0]);
    for (int other = 1; other < world_.size(); ++other) {
      if (versions_[other] != versions_[0])
        advice_.push_back(fmt::format("Install the same versions everywhere. Rank {} has {}", other, versions_[other]));
    }
  }

  void list_ranks(const Rank& rank) {
    const Json mine{{"rank", world_.rank()},
                    {"host", World::host()},
                    {"device", rank.device->name()},
                    {"gpu_address", rank.gpu_address},
                    {"cores", to_text(rank.binding.in_use)},
                    {"cores_at_launch", to_text(rank.binding.at_launch)},
                    {"cores_near_gpu", to_text(rank.binding.near_gpu)},
                    {"versions", versions_[world_.rank()]}};
    Table table{{{"rank", "host", "device", "cores", "at launch", "near the GPU"}}};
    table.label_columns = table.rows[0].size();
    for (const std::string& text : world_.all_gather(one_line(mine))) {
      const Json& row = ranks_.emplace_back(Json::parse(text));
      const auto cell = [&](const char* key) { return row.at(key).get<std::string>(); };
      table.rows.push_back({std::to_string(ranks_.size() - 1), cell("host"), cell("device") + " " + cell("gpu_address"),
                            cell("cores"), cell("cores_at_launch"),
                            cell("cores_near_gpu").empty() ? "-" : cell("cores_near_gpu")});
    }
    say("{}\n", table.text());
    for (const std::string& own : advice_of(rank)) {
      if (const std::string text = std::ranges::max(world_.all_gather(own)); !text.empty()) advice_.push_back(text);
    }
  }

  void check_link(const Rank& rank) {
    const Watchdog::Phase connecting(world_.watchdog(), kConnecting);
    for (const size_t bytes : {size_t{4} << 10U, size_t{16} << 20U}) {
      const Collective sum{.count = bytes / sizeof(float)};
      const bool is_correct = sums_correctly(rank, sum.count);
      const double seconds = time_collectives(rank, {&sum, 1});
      const double rate = 1e-9 * static_cast<double>(bytes) / seconds;
      say("An all-reduce of {} KiB is {} and takes {:.3g} ms ({:.3g} GB/s)\n", bytes >> 10U,
          is_correct ? "correct" : "WRONG", 1e3 * seconds, rate);
      sums_.push_back({{"bytes", bytes}, {"correct", is_correct}, {"ms", 1e3 * seconds}, {"gb_per_s", rate}});
      if (!is_correct) fault_ = "an all-reduce gave a wrong sum";
    }
  }

  void check_training(Rank& rank) {
    const SelfTest test = run_self_test(rank);
    say("Training on {} rank(s) {} training on one: after {} steps the loss is {:.6f} against {:.6f}, and the weights "
        "differ by {:.2g}\n",
        world_.size(), test.fault.empty() ? "agrees with" : "FAILED against", test.steps, test.last_loss,
        test.last_loss_alone, test.difference);
    training_ = {{"agrees", test.fault.empty()},
                 {"steps", test.steps},
                 {"first_loss", test.first_loss},
                 {"loss", test.last_loss},
                 {"loss_on_one_rank", test.last_loss_alone},
                 {"difference", test.difference},
                 {"tolerance", SelfTest::kTolerance}};
    if (fault_.empty()) fault_ = test.fault;
  }

  void conclude() const {
    for (const std::string& text : advice_) say("Advice: {}\n", text);
    const Json all{{"ok", fault_.empty()}, {"fault", fault_},       {"ranks", ranks_},
                   {"all_reduce", sums_},  {"training", training_}, {"advice", advice_}};
    world_.together([&] {
      if (!world_.is_root()) return;
      if (as_json_) write_output(one_line(all) + "\n");
      if (!fault_.empty()) fail("{}; check the hardware, the network and the libraries", fault_);
    });
  }

 private:
  template <class... Args>
  void say(fmt::format_string<Args...> text, Args&&... args) const {
    if (!as_json_ && world_.is_root()) write_output(fmt::format(text, std::forward<Args>(args)...));
  }

  const World& world_;
  bool as_json_;
  std::vector<std::string> versions_, advice_;
  std::vector<Json> ranks_, sums_;
  Json training_;
  std::string fault_;
};

}  // namespace

void doctor_command(const World& world, const Arguments& arguments) {
  world.watchdog().set_timeout(kDoctorsTimeout);
  Examination examination(world, arguments.json);
  examination.list_versions();
  Rank rank(world, arguments.device);
  examination.list_ranks(rank);
  if (rank.communicator) examination.check_link(rank);
  examination.check_training(rank);
  examination.conclude();
}

}  // namespace lockstep

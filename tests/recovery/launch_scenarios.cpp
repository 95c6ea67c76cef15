// Faults of links and launches that no job file can cause. deadline_test.cpp, launch_test.cpp and tests/launchers/
// start them, on a GPU if they see one.
#include <lockstep/lockstep.hpp>
#include <mpi.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <thread>

#include "comm/threads/crew.hpp"
#include "launch/cli/commands.hpp"
#include "runtime/data/schema/validation.hpp"

using namespace lockstep;
using namespace std::chrono_literals;

namespace {

constexpr float kTimeout = 2;
constexpr int kExamples = 64;

bool spoils_gradients = false;

}  // namespace

// Stands in for the library's own. Pulses are shorter, and the doctor's plain sums are of zeros and ones.
extern "C" int MPI_Isend(const void* buf, int count, MPI_Datatype datatype, int dest, int tag, MPI_Comm comm,
                         MPI_Request* request) {
  if (spoils_gradients && count > 64) {
    const auto first = read_as<float>(buf);
    if (first != 0 && first != 1) write_as(const_cast<void*>(buf), first + 1);
  }
  return PMPI_Isend(buf, count, datatype, dest, tag, comm, request);
}

namespace {

// A fabric on which no collective ends. Like NCCL, it may have an error for whoever asks.
class DeadLink : public Communicator {
 public:
  DeadLink(Device& device, bool has_error)
      : Communicator(0, 2), link_(make_emulated_communicator(device, {2e8, 1}, 2)), has_error_(has_error) {}

  void run(const Collective& collective, std::byte* data, void* stream) override {
    link_->run(collective, data, stream);
  }
  void check() override {
    if (has_error_) fail("the fabric is down");
  }

 private:
  std::unique_ptr<Communicator> link_;
  bool has_error_;
};

// Zeros, from a disk that calls `on_read` with the number of examples asked for.
class SlowColumn : public Column {
 public:
  SlowColumn(const Shape& shape, std::function<void(int64_t)> on_read)
      : Column({"a disk", shape}), on_read_(std::move(on_read)) {}

  void read(int64_t /*first*/, int64_t count, void* out) const override {
    on_read_(count);
    std::memset(out, 0, count * example_bytes());
  }

 private:
  std::function<void(int64_t)> on_read_;
};

Job small_job() {
  return {.train = {.input = random_array({kExamples, 4}, Distribution::normal, 0, 0),
                    .target = random_array({kExamples}, Distribution::integers, 2, 1)},
          .model = nn::dense({.units = 1}),
          .loss = nn::sigmoid_cross_entropy(),
          .settings = {.batch = 8, .epochs = 1, .timeout = kTimeout}};
}

void rehearse(const World& world, bool has_error) {
  Rank rank(world, DeviceChoice::automatic);
  rank.communicator = std::make_unique<DeadLink>(*rank.device, has_error);
  train(rank, small_job(), "run");
}

// Calls `wait` while a collective holds the compute lane.
void behind_a_collective(const World& world, const std::function<void(Loader&)>& wait) {
  Rank rank(world, DeviceChoice::automatic);
  Device& device = *rank.device;
  Loader loader(device, small_job().train, Sharding::of(kExamples, 1, 0, 1, 0, false, 0), false);
  loader.source_of(loader.set().input);
  loader.load();
  loader.seek(0);
  rank.communicator = std::make_unique<DeadLink>(device, true);
  const Kernel sum = CollectiveRoutine(*rank.communicator, {.count = 1}).prepare(device);
  device.stream(Lane::compute).launch(sum, {});
  wait(loader);
}

void copy(const World& world) {
  // It copies the cursor from memory that is not pinned.
  behind_a_collective(world, [](Loader& loader) { loader.seek(0); });
}

void stream(const World& world) {
  behind_a_collective(world, [](Loader& loader) {
    for (int batch = 0; batch < kExamples; ++batch) loader.feed([] {});
  });
}

// The root reads the targets one by one for the AUC, after the last batch.
void slow_scoring(const World& world) {
  Job job = small_job();
  job.valid = {.input = job.train.input,
               .target = std::make_shared<SlowColumn>(Shape{kExamples}, [is_first = true](int64_t count) mutable {
                 if (count != 1 || !std::exchange(is_first, false)) return;
                 std::this_thread::sleep_for(3s);
                 fmt::print("scored slowly\n");
               })};
  train(Rank(world, DeviceChoice::automatic), job, "run");
}

// Each kind of work takes longer than the timeout, in a phase without patience. Only the last pause is a hang.
void long_work(const World& world) {
  constexpr int kPieces = 15;
  const auto pause = [](int64_t /*piece*/) { std::this_thread::sleep_for(100ms); };
  world.watchdog().set_timeout(1);
  const Watchdog::Phase working(world.watchdog(), {"working"});
  check_values(SlowColumn({kPieces, 1 << 16}, pause), {}, nullptr, 0, 1);
  Crew::start(kPieces, pause).wait();
  HostStore().fetch("key", "a table", [&](const HostStore::Append& append) {
    for (int piece = 0; piece < kPieces; pause(piece++)) append(std::as_bytes(std::span("row")));
  });
  AtomicFile file("saved");
  for (int piece = 0; piece < kPieces; pause(piece++)) file.write("weights");
  fmt::print("worked\n");
  std::this_thread::sleep_for(1h);
}

void spoilt_doctor(const World& world) {
  spoils_gradients = world.rank() == 1;
  Arguments arguments;
  arguments.device = DeviceChoice::cpu;
  arguments.json = true;
  doctor_command(world, arguments);
}

// The last rank exits well after the others, as one does that has a large GPU to let go.
void linger(const World& world) {
  if (world.rank() == world.size() - 1) std::atexit([] { std::this_thread::sleep_for(1s); });
}

void stop(const World& world) {
  linger(world);
  throw Stopped();
}

void bad_everywhere(const World& world) {
  linger(world);
  world.together([] { refuse("bad input"); });
}

void bad_on_one_rank(const World& world) {
  if (world.rank() == 1) refuse("bad input");
  world.barrier();
}

}  // namespace

int main(int count, char** words) {
  const std::map<std::string, void (*)(const World&)> scenarios{
      {"rehearsal-error", [](const World& world) { rehearse(world, true); }},
      {"rehearsal-stall", [](const World& world) { rehearse(world, false); }},
      {"copy", copy},
      {"stream", stream},
      {"slow-scoring", slow_scoring},
      {"long-work", long_work},
      {"spoilt-doctor", spoilt_doctor},
      {"stop", stop},
      {"bad-everywhere", bad_everywhere},
      {"bad-on-one-rank", bad_on_one_rank}};
  return run_ranks([&](const World& world) {
    if (count != 2 || !scenarios.contains(words[1])) refuse("usage: launch_scenarios SCENARIO");
    scenarios.at(words[1])(world);
  });
}

// Faults that no job file can cause. fault_test.cpp starts them, on a GPU if they see one.
//
//   fault_scenarios stuck|stuck-abort|slow|diverged|memory
#include <lockstep/lockstep.hpp>
#include <malloc.h>
#include <mpi.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <fstream>
#include <mutex>
#include <thread>

using namespace lockstep;
using namespace std::chrono_literals;

namespace {

constexpr float kTimeout = 3;
constexpr auto kLongerThanTheTimeout = 4s;

bool abort_hangs = false;
std::atomic<bool> next_sync_is_slow = false;

}  // namespace

// These two stand in for the libraries' own.
extern "C" int MPI_Abort(MPI_Comm comm, int errorcode) {
  if (abort_hangs) std::this_thread::sleep_for(1h);
  return PMPI_Abort(comm, errorcode);
}

extern "C" int fsync(int fd) {
  if (gettid() != getpid() && next_sync_is_slow.exchange(false)) std::this_thread::sleep_for(kLongerThanTheTimeout);
  return static_cast<int>(syscall(SYS_fsync, fd));
}

namespace {

// Zeros, from a disk that calls `on_read` with the number of examples asked for, one thread at a time.
class WatchedColumn : public Column {
 public:
  explicit WatchedColumn(std::function<void(int64_t)> on_read)
      : Column({"a disk", {4096, 4}}), on_read_(std::move(on_read)) {}

  void read(int64_t /*first*/, int64_t count, void* out) const override {
    const std::lock_guard lock(mutex_);
    on_read_(count);
    std::memset(out, 0, count * example_bytes());
  }

 private:
  std::function<void(int64_t)> on_read_;
  mutable std::mutex mutex_;
};

Job streamed_job(int steps, std::function<void(int64_t)> on_read) {
  return {.train = {.input = std::make_shared<WatchedColumn>(std::move(on_read)),
                    .target = random_array({4096}, Distribution::normal, 0, 0)},
          .model = nn::dense({.units = 1}),
          .loss = nn::mse(),
          .settings = {.batch = 4, .steps = steps, .stream_data = true, .checkpoint_every = 5, .timeout = kTimeout}};
}

// The last rank's loader never returns, though the rank is alive.
void stuck(const World& world) {
  const Job job = streamed_job(1000, [&, reads = 0](int64_t /*count*/) mutable {
    if (world.rank() == world.size() - 1 && ++reads > 40) std::this_thread::sleep_for(1h);
  });
  train(Rank(world, DeviceChoice::automatic), job, "run");
}

// The last rank is slow to check its data, and the root to save.
void slow(const World& world) {
  next_sync_is_slow = true;
  const Job job = streamed_job(20, [&, reads = 0](int64_t /*count*/) mutable {
    if (world.rank() == world.size() - 1 && reads++ == 0) std::this_thread::sleep_for(kLongerThanTheTimeout);
  });
  train(Rank(world, DeviceChoice::automatic), job, "run");
}

// Spoils the sums on one CPU rank, from the eighth step on.
class FaultyLink : public Communicator {
 public:
  explicit FaultyLink(std::unique_ptr<Communicator> link)
      : Communicator(link->rank, link->ranks), link_(std::move(link)) {}

  void run(const Collective& collective, std::byte* data, void* stream) override {
    link_->run(collective, data, stream);
    if (++calls_ > 8) write_as(data, read_as<float>(data) + 1);
  }

 private:
  std::unique_ptr<Communicator> link_;
  int calls_ = 0;
};

void diverged(const World& world) {
  Rank rank(world, DeviceChoice::cpu);
  if (world.rank() == 1) rank.communicator = std::make_unique<FaultyLink>(std::move(rank.communicator));
  train(rank, streamed_job(1000, [](int64_t /*count*/) {}), "run");
}

// Counts what is asked of a device, since its free memory also moves with the other programs on it.
// Events come and go; one that stayed would show on the heap.
class CountingDevice : public Device {
 public:
  CountingDevice(std::unique_ptr<Device> real, std::atomic<int64_t>& made) : real_(std::move(real)), made_(made) {}

  DeviceKind kind() const override { return real_->kind(); }
  std::string name() const override { return real_->name(); }
  size_t free_bytes() const override { return real_->free_bytes(); }
  GpuTraits gpu() const override { return real_->gpu(); }
  Stream& stream(Lane lane) override { return real_->stream(lane); }
  Memory allocate(size_t bytes, MemoryKind kind) override { return counted().allocate(bytes, kind); }
  std::unique_ptr<Event> make_event(bool timed) override { return real_->make_event(timed); }
  std::function<void()> capture(std::function<void()> enqueue) override { return counted().capture(enqueue); }
  Kernel prepare(const MatmulProblem& problem) override { return counted().prepare(problem); }
  Kernel prepare(const ConvolutionProblem& problem) override { return counted().prepare(problem); }
  Kernel prepare(const AttentionProblem& problem) override { return counted().prepare(problem); }
  Kernel prepare(const KernelSource& source) override { return counted().prepare(source); }

 private:
  Device& counted() {
    ++made_;
    return *real_;
  }

  std::unique_ptr<Device> real_;
  std::atomic<int64_t>& made_;
};

// Prints a line per rank: how much the heap, the resident memory and the device's objects grew over 100,000 steps.
void memory(const World& world) {
  constexpr int64_t kFirst = 10'500, kLast = 110'500;  // between two saves
  std::atomic<int64_t> made = 0;
  std::vector<std::array<int64_t, 3>> readings;
  Job job = streamed_job(kLast + 100, [&, reads = int64_t{0}](int64_t count) mutable {
    if (count > 1) return;  // validation, not a step
    ++reads;
    if (reads != kFirst && reads != kLast) return;
    int64_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages >> pages;
    readings.push_back({static_cast<int64_t>(mallinfo2().uordblks), pages * getpagesize(), made});
  });
  job.valid = {.input = random_array({8, 4}, Distribution::normal, 0, 1),
               .target = random_array({8}, Distribution::normal, 0, 2)};
  job.settings = {.batch = world.size(), .steps = job.settings.steps, .stream_data = true, .checkpoint_every = 5000};
  Rank rank(world, DeviceChoice::automatic);
  rank.device = std::make_unique<CountingDevice>(std::move(rank.device), made);
  train(rank, job, "run");
  const auto growth = [&](size_t which) { return readings.at(1)[which] - readings.at(0)[which]; };
  for (const std::string& line : world.all_gather(fmt::format("growth {} {} {}\n", growth(0), growth(1), growth(2)))) {
    if (world.is_root()) fmt::print("{}", line);
  }
}

}  // namespace

int main(int count, char** words) {
  const std::string name = count == 2 ? words[1] : "";
  abort_hangs = name == "stuck-abort";
  return run_ranks([&](const World& world) {
    const std::map<std::string, void (*)(const World&)> scenarios{
        {"stuck", stuck}, {"stuck-abort", stuck}, {"slow", slow}, {"diverged", diverged}, {"memory", memory}};
    if (!scenarios.contains(name)) refuse("usage: fault_scenarios stuck|stuck-abort|slow|diverged|memory");
    scenarios.at(name)(world);
  });
}

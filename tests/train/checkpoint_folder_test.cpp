#include "runtime/run_folder/checkpoint_folder.hpp"

#include <atomic>
#include <thread>

#include "kernels/system/warnings.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/scratch.hpp"

namespace lockstep::test {
namespace {

// The writer is far faster than a job, so that files vanish between the listing and the read.
TEST(CheckpointFolder, GivesTheNewestWhileAWriterReplacesThem) {
  const Scratch scratch;
  const auto name_of = [&](int step) {
    return scratch / ("step-" + std::to_string(1'000'000'000 + step) + ".safetensors");
  };
  write_checkpoint(name_of(0), {.job = {}, .numbers = {{"answer", 42}}, .tensors = {}});
  std::atomic<int> step = 0;
  const std::jthread writer([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::filesystem::create_hard_link(name_of(step), name_of(step + 1));
      std::filesystem::remove(name_of(step++));
    }
  });
  for (int read = 0; read < 300 || step < 3000; ++read) {
    const std::optional<Checkpoint> newest = CheckpointFolder(scratch.path()).newest();
    ASSERT_EQ(newest.value_or(Checkpoint{}).number("answer"), 42);
  }
}

TEST(CheckpointFolder, TellsTheProgramsHandlerOfADamagedOne) {
  const Scratch scratch;
  scratch.write("step-0000000001.safetensors", "cut");
  std::string heard;
  const WarningHandler earlier = set_warning_handler([&](const std::string& message) { heard += message; });
  EXPECT_FALSE(CheckpointFolder(scratch.path()).newest());
  set_warning_handler(earlier);
  EXPECT_TRUE(contains(heard, "step-0000000001.safetensors is damaged"));
}

}  // namespace
}  // namespace lockstep::test

#include "tests/support/backend.hpp"

#include <map>

#include "runtime/compiler/passes/passes.hpp"

namespace lockstep::test {
namespace {

std::map<DeviceKind, Rank> ranks;

class AllTests : public testing::Environment {
  void SetUp() override { verify_after_each_pass(); }
  // A GPU must be let go before CUDA's own exit handlers run.
  void TearDown() override { ranks.clear(); }
};
[[maybe_unused]] const testing::Environment* const kAllTests = testing::AddGlobalTestEnvironment(new AllTests);

}  // namespace

const World& lone_world() {
  static const World kWorld;
  return kWorld;
}

const Rank& Backend::rank() const {
  return ranks.try_emplace(device, lone_world(), is_gpu() ? DeviceChoice::cuda : DeviceChoice::cpu).first->second;
}

void skip_if_absent(const Backend& backend) {
  if (backend.is_gpu() && cuda_device_count() == 0) GTEST_SKIP() << "no GPU";
}

}  // namespace lockstep::test

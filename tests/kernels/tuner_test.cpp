#include "kernels/cuda/tuner.hpp"

#include <gtest/gtest.h>

#include <memory>
#include <vector>

#include "tests/support/fake_gpu.hpp"

namespace lockstep::test {
namespace {

// A second trainer on the device may resume with another choice than the one that the first has captured.
TEST(Tuner, KeepsAKernelThatHasRunWhenAnotherIsChosen) {
  std::vector<std::weak_ptr<int>> plans;
  const auto make = [&] {
    const auto plan = std::make_shared<int>();
    plans.push_back(plan);
    return Kernel{[plan](const Call& /*call*/) { ++*plan; }};
  };
  Tuner tuner;
  FakeGpu gpu(0);
  const Kernel kernel = tuner.prepare("problem", [&] { return Candidates{{make, make, make}, {}, 0, true}; });
  tuner.tune(gpu, {{"problem", "1"}});
  kernel.run({});
  tuner.tune(gpu, {{"problem", "2"}});
  kernel.run({});
  ASSERT_EQ(plans.size(), 3U);
  EXPECT_TRUE(plans[0].expired());
  ASSERT_FALSE(plans[1].expired());
  EXPECT_EQ(*plans[1].lock(), 1);
  EXPECT_EQ(*plans[2].lock(), 1);
}

}  // namespace
}  // namespace lockstep::test

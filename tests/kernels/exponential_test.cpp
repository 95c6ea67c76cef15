#include "kernels/math/exponential.cuh"

#include <gtest/gtest.h>

namespace lockstep::test {
namespace {

TEST(Exponential, MatchesDoublePrecisionToAFewUnitsInTheLastPlace) {
  for (int i = -8600; i <= 8870; ++i) {
    const float x = static_cast<float>(i) / 100;
    EXPECT_NEAR(exponential(x) / std::exp(double{x}), 1, 3e-7) << x;
    const float small = x * x * x * 1e-5F + 1e-20F;
    EXPECT_NEAR(hyperbolic_tangent(small) / std::tanh(double{small}), 1, 5e-7) << small;
  }
}

TEST(Exponential, SaturatesAndPassesNanOn) {
  EXPECT_EQ(exponential(-1e4F), 0);
  EXPECT_EQ(exponential(1e4F), INFINITY);
  EXPECT_EQ(hyperbolic_tangent(-1e30F), -1);
  EXPECT_TRUE(std::isnan(exponential(NAN)) && std::isnan(hyperbolic_tangent(NAN)));
}

}  // namespace
}  // namespace lockstep::test

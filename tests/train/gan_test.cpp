#include <cmath>

#include "tests/support/checks.hpp"
#include "tests/support/process.hpp"

namespace lockstep::test {
namespace {

class Gan : public BackendTest {
 protected:
  // [count, 2]
  std::vector<float> points_from(int ranks, int steps) const {
    const Scratch folder;
    EXPECT_TRUE(succeeded(run_program(folder, {"examples/gan", "out", std::to_string(steps)}, {ranks, backend()})));
    return read_safetensors(folder / "out").at("points").values;
  }
};

TEST_P(Gan, LearnsTheMeanTheSpreadAndTheTiltOfItsDistribution) {
  const std::vector<float> points = points_from(1, 1500);
  const auto mean_of = [&](const auto& figure) {
    double sum = 0;
    for (size_t i = 0; i < points.size(); i += 2) sum += figure(points[i], points[i + 1]);
    return 2 * sum / static_cast<double>(points.size());
  };
  const double mean_x = mean_of([](double x, double /*y*/) { return x; });
  const double mean_y = mean_of([](double /*x*/, double y) { return y; });
  const double spread_x = std::sqrt(mean_of([&](double x, double /*y*/) { return std::pow(x - mean_x, 2); }));
  const double spread_y = std::sqrt(mean_of([&](double /*x*/, double y) { return std::pow(y - mean_y, 2); }));
  EXPECT_NEAR(mean_x, 2, 0.1);
  EXPECT_NEAR(mean_y, -1, 0.1);
  EXPECT_NEAR(spread_x, 0.5, 0.1);
  EXPECT_NEAR(spread_y, 1, 0.1);
  EXPECT_NEAR(mean_of([&](double x, double y) { return (x - mean_x) * (y - mean_y); }) / spread_x / spread_y, 0.6, 0.1);
}

TEST_P(Gan, DrawsTheSamePointsOnOneRankAndOnThree) {
  EXPECT_TRUE(is_close(points_from(3, 100), points_from(1, 100), 1e-4));
}

INSTANTIATE_TEST_SUITE_P(Examples, Gan, every_device(), ByName{});

}  // namespace
}  // namespace lockstep::test

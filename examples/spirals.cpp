// Tells two interleaved spirals apart, with no job file and with a layer of its own.
//
//   mpirun -np 2 build/examples/spirals run
#include <lockstep/lockstep.hpp>

#include <cmath>

using namespace lockstep;

namespace {

DataSet spirals(int count) {
  std::vector<float> points;
  std::vector<float> labels;
  for (int i = 0; i < count; ++i) {
    const float radius = 0.5F + 2.5F * static_cast<float>(i) / static_cast<float>(count);
    const float side = i % 2 == 0 ? 1 : -1;
    points.push_back(side * radius * std::cos(3 * radius));
    points.push_back(side * radius * std::sin(3 * radius));
    labels.push_back(static_cast<float>(i % 2));
  }
  return {.input = array_in_memory({count, 2}, points), .target = array_in_memory({count}, labels)};
}

// x + tanh(W x + b). The value x is used twice, so its two gradients are summed.
Layer skip_block() {
  return {"skip_block", [](const Scope& scope, const Flow& flow) {
            const Value x = flow.values;
            const auto initializer = Initializer::for_fan_in(x.cols());
            const Value weight = scope.parameter("weight", {x.cols(), x.cols()}, initializer);
            const Value bias = scope.parameter("bias", {x.cols()}, initializer);
            return flow.with(x + activation(Activation::tanh, linear(x, weight, bias)));
          }};
}

}  // namespace

int main(int count, char** words) {
  return run_ranks([&](const World& world) {
    if (count != 2) refuse("usage: spirals RUN_FOLDER");
    const Job job{
        .train = spirals(8192),
        .valid = spirals(1001),
        .model =
            nn::sequential({nn::dense({.units = 64}), nn::relu(), skip_block(), skip_block(), nn::dense({.units = 1})}),
        .loss = nn::sigmoid_cross_entropy(),
        .optimizer = {.kind = OptimizerKind::adam, .lr = 1e-2F},
        .schedule = {.kind = ScheduleKind::cosine},
        .settings = {.batch = 256, .epochs = 10},
    };
    train(Rank(world, DeviceChoice::automatic), job, words[1]);
  });
}

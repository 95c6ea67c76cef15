// A generative adversarial network that learns to draw points from a tilted Gaussian. The generator and the
// discriminator each have a trainer, and so an optimizer.
//
//   mpirun -np 3 build/examples/gan samples.safetensors [STEPS]
#include <lockstep/lockstep.hpp>

#include <string>
#include <vector>

using namespace lockstep;

namespace {

constexpr int kBatch = 128, kNoise = 2, kPoint = 2;

// Every rank draws the same numbers from a seed, and so makes the same global batch.
ColumnPtr noise(int count, unsigned seed) { return random_array({count, kNoise}, Distribution::normal, 0, seed); }

// The mean is (2, -1), the deviations are 0.5 and 1, and the correlation is 0.6.
std::vector<float> real_points(unsigned seed) {
  std::vector<float> points = random_array({kBatch, kPoint}, Distribution::normal, 0, seed)->values(0, kBatch);
  for (size_t i = 0; i < points.size(); i += kPoint) {
    points[i + 1] = -1 + 0.6F * points[i] + 0.8F * points[i + 1];
    points[i] = 2 + 0.5F * points[i];
  }
  return points;
}

// Real points have the label 1, and generated ones 0.
DataSet real_and_fake(const std::vector<float>& real, const std::vector<float>& fake) {
  std::vector<float> points = real;
  points.insert(points.end(), fake.begin(), fake.end());
  std::vector<float> labels(kBatch, 1);
  labels.resize(size_t{2} * kBatch, 0);
  return {.input = array_in_memory({int64_t{2} * kBatch, kPoint}, points),
          .target = array_in_memory({int64_t{2} * kBatch}, labels)};
}

Layer perceptron(int hidden, int outputs) {
  return nn::sequential(
      {nn::dense({.units = hidden}), nn::activation(Activation::tanh), nn::dense({.units = outputs})});
}

Job job_for(std::vector<Layer> layers, float rate, int batch, int steps) {
  return {.model = nn::sequential(std::move(layers)),
          .loss = nn::sigmoid_cross_entropy(),
          .optimizer = {.kind = OptimizerKind::adam, .lr = rate, .beta1 = 0.5F},
          .schedule = {.kind = ScheduleKind::linear},
          .settings = {.batch = batch, .steps = steps, .precision = Precision::fp32}};
}

}  // namespace

int main(int count, char** words) {
  return run_ranks([&](const World& world) {
    if (count < 2) refuse("usage: gan SAMPLES.safetensors [STEPS]");
    const int steps = count > 2 ? std::stoi(words[2]) : 1500;
    const Rank rank(world, DeviceChoice::automatic);
    const Layer generator = perceptron(16, kPoint).named("generator");
    const Layer discriminator = perceptron(32, 1).named("discriminator");

    // The generator learns through a frozen discriminator, which it wants to say 1.
    Job fooling = job_for({generator, discriminator}, 2e-3F, kBatch, steps);
    fooling.settings.freeze = {"discriminator.*"};
    Trainer forger(rank, fooling, BatchShape{.input = {kNoise}});
    Trainer critic(rank, job_for({discriminator}, 1e-2F, 2 * kBatch, steps), BatchShape{.input = {kPoint}});
    // The generator alone, which only predicts.
    Trainer sampler(rank, job_for({generator}, 0, kBatch, steps), BatchShape{.input = {kNoise}, .target = {kPoint}});
    const auto sample = [&](const ColumnPtr& codes) {
      sampler.copy_weights(forger);
      return sampler.predict({.input = codes});
    };

    const ColumnPtr ones = array_in_memory({kBatch}, std::vector<float>(kBatch, 1));
    for (int step = 1; step <= steps; ++step) {
      critic.step(real_and_fake(real_points(3 * step), sample(noise(kBatch, 3 * step + 1)).values));
      forger.copy_weights(critic, {"discriminator.*"});
      forger.step({.input = noise(kBatch, 3 * step + 2), .target = ones});
      if (step % 250 != 0) continue;
      const float critics = critic.last_step().loss, forgers = forger.last_step().loss;
      if (world.is_root()) fmt::print("step {}  discriminator {:.4f}  generator {:.4f}\n", step, critics, forgers);
    }

    const HostTensor points = sample(noise(4096, 0));
    if (world.is_root()) write_safetensors(std::filesystem::path(words[1]), {{"points", points}});
  });
}

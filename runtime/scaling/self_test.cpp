#include "runtime/scaling/self_test.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "layers/catalog/basic.hpp"
#include "runtime/formats/bytes/checksum.hpp"
#include "runtime/train/step/plan.hpp"

namespace lockstep {
namespace {

constexpr int kFeatures = 16, kClasses = 4, kSteps = 20;

// It has dropout, several buckets, and a short last batch that leaves some ranks nothing. It has no ReLU, at whose
// kink a rounding error could grow.
Job built_in_job(int ranks) {
  const int batch = std::max(64, 2 * ranks);
  const int examples = 4 * batch + batch / 3;
  const ColumnPtr input = random_array({examples, kFeatures}, Distribution::normal, 0, 0);
  std::vector<float> classes;
  for (int example = 0; example < examples; ++example) {
    const std::vector<float> row = input->values(example, 1);
    classes.push_back(static_cast<float>(std::max_element(row.begin(), row.begin() + kClasses) - row.begin()));
  }
  const Layer tanh = nn::activation(Activation::tanh);
  return {.train = {.input = input, .target = array_in_memory({examples}, classes)},
          .model = nn::sequential({nn::dense({.units = 128}), tanh, nn::dropout(0.1F), nn::dense({.units = 128}), tanh,
                                   nn::dense({.units = kClasses})}),
          .loss = nn::softmax_cross_entropy(),
          .optimizer = {.kind = OptimizerKind::sgd, .lr = 0.1F, .momentum = 0.5F},
          .settings = {.batch = batch,
                       .steps = kSteps,
                       .precision = Precision::fp32,
                       .bucket_mb = 0.02F,
                       .timeout = kDoctorsTimeout}};
}

struct Trained {
  std::vector<float> start, end;  // the flat weights
  std::vector<double> losses;
};

Trained train_in_memory(const Rank& rank, const Job& job) {
  Plan plan(rank, job);
  plan.start();
  Trained trained{plan.replica().weights.download().trainable, {}, {}};
  const Watchdog::Phase training(rank.world.watchdog(), kTraining);
  for (int step = 0; step < kSteps; ++step) {
    if (const auto finished = plan.step().launch()) trained.losses.push_back(finished->record.loss);
  }
  while (const auto finished = plan.step().finish_oldest()) trained.losses.push_back(finished->record.loss);
  trained.end = plan.replica().weights.download().trainable;
  return trained;
}

double distance(const std::vector<float>& from, const std::vector<float>& to) {
  double squares = 0;
  for (size_t i = 0; i < from.size(); ++i) squares += std::pow(static_cast<double>(to[i]) - from[i], 2);
  return std::sqrt(squares);
}

}  // namespace

SelfTest run_self_test(Rank& rank) {
  const World& world = rank.world;
  const Job job = built_in_job(world.size());
  const Trained together = train_in_memory(rank, job);
  rank.disconnect();
  Trained alone;
  world.together([&] { alone = train_in_memory(Rank(world.alone(), std::move(rank.device), nullptr), job); });

  std::vector<double> differences(world.size());
  const double own = distance(alone.end, together.end) / distance(alone.start, alone.end);
  differences[world.rank()] = std::isnan(own) ? INFINITY : own;
  world.sum(differences);
  const auto worst = std::ranges::max_element(differences);
  const std::vector<std::string> replicas = world.all_gather(Checksum().add(together.end).text());
  const auto odd = std::ranges::find_if(replicas, [&](const std::string& sum) { return sum != replicas[0]; });
  const auto named = [&](auto index) { return fmt::format("rank {} on {}", index, world.host_of(index)); };

  SelfTest test{kSteps, together.losses.front(), together.losses.back(), alone.losses.back(), *worst, {}};
  if (odd != replicas.end()) {
    test.fault = fmt::format("the replica of {} differs from that of {}", named(odd - replicas.begin()), named(0));
  } else if (*worst > SelfTest::kTolerance) {
    test.fault = fmt::format(
        "the weights from all ranks differ by {:.2g} from those of {} alone, past the {:g} that "
        "rounding explains",
        *worst, named(worst - differences.begin()), SelfTest::kTolerance);
  } else if (!(test.last_loss < test.first_loss)) {
    test.fault = fmt::format("the loss did not fall, but went from {:.4g} to {:.4g}", test.first_loss, test.last_loss);
  }
  return test;
}

}  // namespace lockstep

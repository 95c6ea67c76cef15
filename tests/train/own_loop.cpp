// Trains on short and ragged batches of its own, with bad ones in between, and resumes from the folder.
// The root prints each refusal. The last rank leaves the weights and some outputs in result.safetensors.
//
//   own_loop FOLDER LAST_STEP [MICRO_BATCH]
#include <lockstep/lockstep.hpp>

#include <array>
#include <cmath>
#include <string>

using namespace lockstep;

namespace {

constexpr int kBatch = 7, kSteps = 5, kFeatures = 3, kClasses = 4;

// Sequences with a class at each step. Padding is NaN.
DataSet batch_for(int step, int count) {
  const int width = kSteps - step % 3;
  std::vector<float> inputs, classes, weights, lengths;
  for (int example = 0; example < count; ++example) {
    const int length = 1 + (step + 2 * example) % width;
    lengths.push_back(static_cast<float>(length));
    weights.push_back(0.5F + static_cast<float>(example % 3));
    for (int time = 0; time < width; ++time) {
      const int label = (step + example + time) % kClasses;
      classes.push_back(time < length ? static_cast<float>(label) : NAN);
      for (int feature = 0; feature < kFeatures; ++feature)
        inputs.push_back(time < length ? std::sin(static_cast<float>(label * (feature + 1) + example)) : NAN);
    }
  }
  return {.input = array_in_memory({count, width, kFeatures}, inputs),
          .target = array_in_memory({count, width}, classes),
          .weight = array_in_memory({count}, weights),
          .length = array_in_memory({count}, lengths)};
}

// In the last example, which only the last rank reads.
DataSet spoiled(DataSet batch, ColumnPtr DataSet::*role, float value) {
  const Column& column = *(batch.*role);
  std::vector<float> values = column.values(0, kBatch);
  values[values.size() - column.example_elements()] = value;
  batch.*role = array_in_memory(column.format().shape, values, "spoiled");
  return batch;
}

void offer_bad_batches(const World& world, Trainer& trainer) {
  const DataSet good = batch_for(1, kBatch);
  DataSet wide = good;
  wide.input = random_array({kBatch, kSteps - 1, kFeatures + 1}, Distribution::normal, 0, 0);
  std::vector batches{spoiled(good, &DataSet::input, NAN),
                      spoiled(good, &DataSet::target, kClasses),
                      spoiled(good, &DataSet::length, kSteps),
                      wide,
                      batch_for(0, kBatch + 1),
                      DataSet{}};
  if (world.size() > 1) batches.push_back(batch_for(0, kBatch - world.rank()));
  for (const DataSet& batch : batches) {
    std::string outcome = "accepted";
    try {
      trainer.step(batch);
    } catch (const SharedError& error) {
      outcome = error.what();
    }
    const std::vector<std::string> all = world.all_gather(outcome);
    if (world.is_root()) fmt::print("{} of {} ranks: {}\n", std::ranges::count(all, outcome), world.size(), outcome);
  }
}

}  // namespace

int main(int count, char** words) {
  return run_ranks([&](const World& world) {
    const std::filesystem::path folder = words[1];
    const Job job{.model = nn::sequential({nn::recurrent({.cell = CellKind::gru, .units = 6}), nn::dropout(0.2F),
                                           nn::dense({.units = kClasses})}),
                  .loss = nn::softmax_cross_entropy(),
                  .optimizer = {.lr = 0.1F, .momentum = 0.9F},
                  .settings = {.batch = kBatch,
                               .precision = Precision::fp32,
                               .micro_batch = count > 3 ? std::stoi(words[3]) : 0,
                               .log_every = 1}};
    const Rank rank(world, DeviceChoice::automatic);
    Trainer trainer(rank, job,
                    {.input = {kSteps, kFeatures}, .target = {kSteps}, .has_weights = true, .has_lengths = true},
                    {.folder = folder});
    constexpr std::array kSizes{kBatch, 4, 1, kBatch, 6};
    for (int step = trainer.steps_done(); step < std::stoi(words[2]); ++step) {
      if (step == 3) offer_bad_batches(world, trainer);
      trainer.step(batch_for(step, kSizes[step % kSizes.size()]));
    }
    trainer.save();

    const DataSet unseen = batch_for(1, 2 * kBatch + 1);
    NamedTensors result = trainer.weights();
    result["outputs"] = trainer.predict(unseen);
    result["loss"] = {{1}, {static_cast<float>(trainer.evaluate(unseen).loss)}};
    if (world.rank() == world.size() - 1) write_safetensors(folder / "result.safetensors", result);
  });
}

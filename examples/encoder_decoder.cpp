// Learns to write a string of digits backward. An encoder's final state starts a decoder, whose cell is stepped by
// hand so that each step can read the one before's answer. Gradients flow through both.
//
//   mpirun -np 2 build/examples/encoder_decoder run
#include <lockstep/lockstep.hpp>

#include <algorithm>

using namespace lockstep;

namespace {

constexpr int kDigits = 10;
constexpr int kSteps = 5;

DataSet reversals(int count, unsigned seed) {
  const ColumnPtr strings = random_array({count, kSteps}, Distribution::integers, kDigits, seed);
  std::vector<float> reversed = strings->values(0, count);
  for (auto row = reversed.begin(); row != reversed.end(); row += kSteps) std::reverse(row, row + kSteps);
  return {.input = strings, .target = array_in_memory({count, kSteps}, reversed)};
}

Layer encoder_decoder(int units) {
  const nn::RecurrentOptions cell{.cell = CellKind::gru, .units = units};
  return {"encoder_decoder", [cell](const Scope& scope, const Flow& input) -> Flow {
            const int64_t batch = input.values.shape()[0];
            nn::States states = nn::recur(scope.child("encoder"), cell, input).last;
            Value answer = full(scope.graph(), {DType::f32, {batch, kDigits}}, 0);
            Value all_logits;
            for (int step = 0; step < kSteps; ++step) {
              // The same names at each step give the same weights.
              states = nn::recur_once(scope.child("decoder"), cell, answer, states);
              const Value logits = nn::dense({.units = kDigits}).forward(scope.child("head"), {states.back().h}).values;
              answer = softmax(logits);
              all_logits = all_logits ? concatenate_columns(all_logits, logits) : logits;
            }
            return {reshape(all_logits, {batch, kSteps, kDigits})};
          }};
}

}  // namespace

int main(int count, char** words) {
  return run_ranks([&](const World& world) {
    if (count != 2) refuse("usage: encoder_decoder RUN_FOLDER");
    const Job job{
        .train = reversals(8192, 1),
        .valid = reversals(1024, 2),
        .model = nn::sequential({nn::embedding({.vocab = kDigits, .units = 16}), encoder_decoder(64)}),
        .loss = nn::softmax_cross_entropy(),
        .optimizer = {.kind = OptimizerKind::adam, .lr = 1e-2F},
        .schedule = {.kind = ScheduleKind::cosine},
        .settings = {.batch = 64, .epochs = 4},
    };
    train(Rank(world, DeviceChoice::automatic), job, words[1]);
  });
}

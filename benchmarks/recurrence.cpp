// Times one layer's sweep with each of the planner's leading tilings and with the stepwise engine, and prints how
// far each result lies from the stepwise one. The planner's cost model is fitted to these figures.
//
//   build/benchmarks/recurrence PLANS CELL:BATCH:STEPS:UNITS...        for example: 4 lstm:64:256:512
#include "kernels/recurrence/recurrence.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <sstream>

#include "kernels/core/error.hpp"
#include "kernels/math/random.cuh"

using namespace lockstep;

namespace {

struct Matrix {
  Layout layout;
  Memory memory;

  size_t bytes() const { return static_cast<size_t>(pitch_for(layout.rows)) * layout.pitch * size_of(layout.type); }
};

Matrix random_matrix(Device& device, const Layout& layout, float low, float high) {
  Matrix matrix{layout, {}};
  std::vector<std::byte> host(matrix.bytes());
  for (int row = 0; row < layout.rows; ++row) {
    for (int col = 0; col < layout.cols; col += kPack) {
      const RandomBits bits = random_bits(0, RandomUse::data, row, col, layout.cols);
      layout.store_pack(host.data(), row, col, make_pack([&](int i) {
                          return low + (high - low) * unit_interval(bits.word[i / 2] << (i % 2 * 16U));
                        }));
    }
  }
  matrix.memory = device.allocate(host.size(), MemoryKind::device);
  device.copy_now(matrix.memory.get(), host.data(), host.size());
  return matrix;
}

// In the order of ForwardSlot or BackwardSlot.
std::vector<Matrix> random_buffers(Device& device, const Sweep& sweep) {
  const float bound = 1 / std::sqrt(static_cast<float>(sweep.units));
  const auto steps = static_cast<float>(sweep.steps);
  std::vector<Matrix> buffers;
  buffers.push_back(random_matrix(device, sweep.weight(), -bound, bound));
  buffers.push_back(random_matrix(device, sweep.matrix(DType::i32, sweep.batch, 1), steps, steps));
  const Layout bias = sweep.matrix(DType::f32, 1, sweep.wide().cols);
  const std::array forward = {sweep.state(), sweep.state(),  sweep.wide(), bias,           sweep.state(),
                              sweep.state(), sweep.narrow(), sweep.wide(), sweep.narrow(), sweep.memory()};
  const std::array backward = {sweep.state(),  sweep.state(), sweep.narrow(), sweep.wide(), sweep.narrow(),
                               sweep.memory(), sweep.state(), sweep.state(),  sweep.wide(), sweep.wide()};
  for (const Layout& layout : sweep.backward != 0 ? backward : forward)
    buffers.push_back(random_matrix(device, layout, sweep.backward != 0 ? 0 : -0.9F, 0.9F));
  return buffers;
}

// A sample of its rows.
std::vector<float> values_of(Device& device, const Matrix& matrix) {
  std::vector<std::byte> host(matrix.bytes());
  device.copy_now(host.data(), matrix.memory.get(), host.size());
  std::vector<float> values;
  for (int row = 0; row < matrix.layout.rows; row += 7) {
    for (int col = 0; col < matrix.layout.cols; ++col) values.push_back(matrix.layout.load(host.data(), row, col));
  }
  return values;
}

double relative_error(const std::vector<float>& got, const std::vector<float>& wanted) {
  double error = 0;
  double size = 0;
  for (size_t i = 0; i < got.size(); ++i) {
    error += std::pow(got[i] - wanted[i], 2);
    size += std::pow(wanted[i], 2);
  }
  return std::sqrt(error / size);
}

double milliseconds(Device& device, const Kernel& kernel, const std::vector<Matrix>& buffers) {
  constexpr int kRepeats = 4;
  const Memory scratch = device.allocate(kernel.scratch_bytes, MemoryKind::device);
  Call call{.scratch = scratch.get()};
  std::ranges::transform(buffers, call.buffers.at, [](const Matrix& matrix) { return matrix.memory.get(); });
  kernel.load();
  Stream& stream = device.stream(Lane::compute);
  const auto replay = device.capture([&] { stream.launch(kernel, call); });
  const auto start = device.make_event(true);
  const auto end = device.make_event(true);
  replay();
  stream.record(*start);
  for (int i = 0; i < kRepeats; ++i) replay();
  stream.record(*end);
  device.finish();
  return end->milliseconds_since(*start) / kRepeats;
}

Sweep parse_sweep(std::string text) {
  std::ranges::replace(text, ':', ' ');
  Sweep sweep{{CellKind::rnn, Activation::tanh, Activation::sigmoid, 0, 1}, DType::bf16, 0, 0, 0, 0, 0, 1, 1, 0, 1};
  std::string cell;
  std::istringstream(text) >> cell >> sweep.batch >> sweep.steps >> sweep.units;
  const std::array<std::string, 4> names = {"rnn", "lstm", "gru", "gru-before"};
  const auto* found = std::ranges::find(names, cell);
  if (found == names.end() || std::min({sweep.batch, sweep.steps, sweep.units}) < 1)
    refuse("'{}' is not CELL:BATCH:STEPS:UNITS", text);
  sweep.cell.kind = static_cast<CellKind>(found - names.begin());
  return sweep;
}

struct Contest {
  std::string name;
  Sweep sweep;
  std::vector<std::pair<std::string, Kernel>> entrants{};
};

void run(Device& device, const Contest& contest) {
  const std::vector<Matrix> buffers = random_buffers(device, contest.sweep);
  const Matrix& result = buffers[contest.sweep.backward != 0 ? int{BackwardSlot::projected} : int{ForwardSlot::output}];
  std::vector<float> wanted;
  for (const auto& [engine, kernel] : contest.entrants) {
    device.stream(Lane::compute).zero(result.memory.get(), result.bytes());
    const double step_us = 1e3 * milliseconds(device, kernel, buffers) / contest.sweep.steps;
    const std::vector<float> got = values_of(device, result);
    if (wanted.empty()) wanted = got;
    fmt::print("{} {} {:<28}{:7.2f} us/step  error {:.0e}\n", contest.name, contest.sweep.backward != 0 ? "bwd" : "fwd",
               engine, step_us, relative_error(got, wanted));
    std::fflush(stdout);
  }
}

}  // namespace

int main(int count, char** words) try {
  if (count < 3) refuse("usage: recurrence PLANS CELL:BATCH:STEPS:UNITS...");
  const auto device = make_cuda_device(0);
  std::vector<Contest> contests;  // all prepared first, so that they compile side by side
  for (int i = 2; i < count; ++i) {
    for (Sweep sweep = parse_sweep(words[i]); sweep.backward < 2; ++sweep.backward) {
      Contest& contest = contests.emplace_back(Contest{words[i], sweep});
      contest.entrants.emplace_back("stepwise", prepare_stepwise(*device, sweep));
      for (const PersistentSweep& plan : persistent_plans(sweep, device->gpu(), 1)) {
        if (std::ssize(contest.entrants) > std::stoi(words[1])) break;
        contest.entrants.emplace_back(
            fmt::format("units {} blocks {} streams {}", plan.units, plan.group_blocks(), plan.streams),
            prepare_persistent(*device, plan));
      }
    }
  }
  for (const Contest& contest : contests) run(*device, contest);
  return 0;
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}

// Runs the kernels of tiles.cuh. One thread copies operands into a ring of stages in shared memory. To a pass of batch
// normalization, a team of 128 threads looks like any other, except that it computes the rows which it walks.
#pragma once

#include "kernels/convolution/tiles.cuh"
#include "kernels/cuda/copies.cuh"
#include "kernels/cuda/hopper.cuh"

namespace lockstep {

template <class Fixed>
struct TileBlock {
  static constexpr int kChannels = Fixed::kBody.tiles.channels(), kRows = Fixed::kBody.tiles.rows();
  static constexpr int kColumns = Fixed::kBody.tiles.columns(), kStages = Fixed::kBody.tiles.stages();
  static constexpr int kStageBytes = Fixed::kBody.tiles.stage_bytes();
  static constexpr int kSteps = Fixed::kBody.tiles.window.taps() * Fixed::kBody.tiles.steps_per_tap();
  static constexpr int kUnitBytes = Tiles::kUnitChannels * Tiles::kRowBytes;  // of the filter, in a stage
  static constexpr int kPixelsAt = kChannels * Tiles::kRowBytes;

  __forceinline__ static hopper::Barrier filled(int stage) { return {shared_address(Tiles::kBarriersAt + 8 * stage)}; }
  __forceinline__ static hopper::Barrier freed(int stage) { return filled(kStages + stage); }
  // Phase n completes when the block's tile n has taken its last stage.
  __forceinline__ static hopper::Barrier turns() { return filled(2 * kStages); }

  __forceinline__ static int first_channel() { return blockIdx.x % kColumns * kChannels; }

  // That of the block's tile `turn`, or -1 past its last.
  __forceinline__ static int first_row(int turn) {
    constexpr Tiles kTiles = Fixed::kBody.tiles;
    const int tile = turn * kTiles.blocks_per_column() + blockIdx.x / kColumns;
    if (tile >= kTiles.per_column()) return -1;
    return (kTiles.backwards != 0 ? kTiles.per_column() - 1 - tile : tile) * kRows;
  }

  __forceinline__ static void copy_operands(const void* image_map, const void* filter_map) {
    constexpr Tiles kTiles = Fixed::kBody.tiles;
    constexpr WindowAxis kHeight = kTiles.window.height, kWidth = kTiles.window.width;
    for (unsigned turn = 0, taken = 0; first_row(turn) >= 0; ++turn) {
      const int line = first_row(turn) / kWidth.output();
      const int x = first_row(turn) % kWidth.output() * kWidth.stride - kWidth.padding;
      const int y = line % kHeight.output() * kHeight.stride - kHeight.padding;
#pragma unroll 1
      for (unsigned step = 0; step < kSteps; ++step, ++taken) {
        const int stage = taken % kStages;
        const int tap = step / kTiles.steps_per_tap();
        const int input = step % kTiles.steps_per_tap() * Tiles::kDepth;
        freed(stage).wait(taken / kStages - 1);
        filled(stage).arrive_expecting(kStageBytes);
        hopper::copy_taps(shared_address(stage * kStageBytes + kPixelsAt), image_map, filled(stage), input, x, y,
                          line / kHeight.output(), tap % kWidth.kernel * kWidth.dilation,
                          tap / kWidth.kernel * kHeight.dilation);
#pragma unroll
        for (int unit = 0; unit < kChannels / Tiles::kUnitChannels; ++unit) {
          const unsigned to = shared_address(stage * kStageBytes + unit * kUnitBytes);
          const int output = first_channel() + unit * Tiles::kUnitChannels;
          if (kTiles.transposes != 0) {
            hopper::copy_box(to, filter_map, filled(stage), output, kTiles.window.taps() - 1 - tap, input);
          } else {
            hopper::copy_box(to, filter_map, filled(stage), input, tap, output);
          }
        }
      }
    }
  }
};

template <class Fixed>
class TileTeam {
  using Block = TileBlock<Fixed>;
  static constexpr int kPacks = Block::kChannels / kPack;
  static constexpr bool kIsWide = Block::kChannels > Tiles::kUnitChannels;  // the units lie side by side
  using Packed = Vector<unsigned, kPack / 2>;

 public:
  static constexpr int kBuffer = Fixed::kBody.tiles.pass_buffer;
  static constexpr int kSize = Tiles::kTeamThreads / kPacks;
  const int member = threadIdx.x % Tiles::kTeamThreads / kPacks;

  __forceinline__ explicit TileTeam(void* product) : product_(product) {}

  __forceinline__ int item() const {
    constexpr int kAllPacks = Fixed::kBody.tiles.outputs / kPack;
    return (blockIdx.x / Block::kColumns * Tiles::kTeams + number()) * kAllPacks + col() / kPack;
  }

  // As Strips::walk.
  template <int Depth, class Load, class Use>
  __forceinline__ void walk(Load load, Use use) const {
    constexpr int kPixels = Fixed::kBody.tiles.pixels();
    constexpr int kDepth = 2 * Depth;  // a team has few threads, and many registers
#pragma unroll 1
    for (int turn = number(); Block::first_row(turn) >= 0; turn += Tiles::kTeams) {
      multiply(turn);
      const int begin = Block::first_row(turn);
      walk_rows<kDepth, kSize>(
          member, kPixels % Block::kRows == 0 ? Block::kRows : smaller(Block::kRows, kPixels - begin),
          [&](int place) { return begin + place; }, load,
          [&](int row, const auto& loaded) {
            keep(row);
            use(row, loaded);
          });
    }
  }

  // Of a row that walk() has reached.
  __forceinline__ Pack product(int row) const {
    constexpr Layout kRow{DType::bf16, 1, kPack, kPack};
    return kRow.load_pack(staged(row), 0, 0);
  }

  __forceinline__ float sum(float value) const {
    for (int distance = kPacks; distance < 32; distance *= 2) value += __shfl_xor_sync(~0U, value, distance);
    auto* of_threads = reinterpret_cast<float*>(block_memory + staging());
    meet();
    of_threads[threadIdx.x % Tiles::kTeamThreads] = value;
    meet();
    const float* of_warps = of_threads + threadIdx.x % kPacks;
    return (of_warps[0] + of_warps[32]) + (of_warps[64] + of_warps[96]);
  }

  __forceinline__ Pack sum(const Pack& values) const {
    return make_pack([&](int i) { return sum(values[i]); });
  }

 private:
  __forceinline__ static int number() { return threadIdx.x / Tiles::kTeamThreads; }
  __forceinline__ static int col() { return Block::first_channel() + threadIdx.x % kPacks * kPack; }
  __forceinline__ static void meet() { asm volatile("bar.sync %0, 128;" ::"r"(1 + number()) : "memory"); }

  // The team's last tile lies here as [rows, channels], with the packs of each row shuffled to spread the banks.
  __forceinline__ static int staging() { return Tiles::kRingBytes + number() * Tiles::kTileBytes; }
  __forceinline__ static int place_of(unsigned row, unsigned pack) {
    return staging() + (row * kPacks + (pack ^ row % 8)) * sizeof(Packed);
  }
  __forceinline__ static char* staged(unsigned row) {
    return block_memory + place_of(row % Block::kRows, threadIdx.x % kPacks);
  }

  __forceinline__ void keep(int row) const {
    constexpr Layout kProduct{DType::bf16, 0, Fixed::kBody.tiles.outputs, Fixed::kBody.tiles.outputs};
    if (Fixed::kBody.tiles.product_buffer != 0)
      write_as(kProduct.address(product_, row, col()), read_as<Packed>(staged(row)));
  }

  __forceinline__ static void multiply(int turn) {
    constexpr int kTransposes = Fixed::kBody.tiles.transposes;
    const unsigned lane = threadIdx.x % 32;
    float sums[2][64] = {};
    for (auto& unit : sums) hopper::pin(unit);
    Block::turns().wait(turn - 1);
    unsigned taken = turn * Block::kSteps;
#pragma unroll 1
    for (int step = 0; step < Block::kSteps; ++step, ++taken) {
      const unsigned stage = shared_address(taken % Block::kStages * Block::kStageBytes);
      Block::filled(taken % Block::kStages).wait(taken / Block::kStages);
      hopper::begin_products();
#pragma unroll
      for (int input = 0; input < Tiles::kDepth; input += 16) {
        const unsigned filter = stage + input * (kTransposes != 0 ? Tiles::kRowBytes : 2);
        const unsigned pixels = stage + Block::kPixelsAt + 2 * input;
        hopper::multiply<kTransposes>(sums[0], filter, pixels);
        hopper::multiply<kTransposes>(sums[1], filter + (kIsWide ? Block::kUnitBytes : 0),
                                      pixels + (kIsWide ? 0 : Tiles::kUnitPixels * Tiles::kRowBytes));
      }
      hopper::end_products();
      hopper::await_products<1>();
      if (step > 0 && lane == 0) Block::freed((taken - 1) % Block::kStages).arrive();
    }
    if (lane == 0) Block::turns().arrive();
    hopper::await_products<0>();
    for (auto& unit : sums) hopper::pin(unit);
    if (lane == 0) Block::freed((taken - 1) % Block::kStages).arrive();

    meet();
#pragma unroll
    for (int unit = 0; unit < 2; ++unit) {
      const unsigned pack =
          (kIsWide ? unit * kPacks / 2 : 0) + threadIdx.x % Tiles::kTeamThreads / 32 * 2 + lane / 8 % 2;
      const unsigned row = (kIsWide ? 0 : unit * Tiles::kUnitPixels) + lane / 16 * 8 + lane % 8;
#pragma unroll
      for (int pixel = 0; pixel < Tiles::kUnitPixels; pixel += 16)
        hopper::store_transposed(shared_address(place_of(row, pack) + pixel * kPacks * sizeof(Packed)),
                                 sums[unit] + pixel / 2);
    }
    meet();
  }

  void* product_;
};

template <class Fixed>
__forceinline__ void run_with_maps(const Buffers& buffers, const TensorMaps& maps) {
  using Block = TileBlock<Fixed>;
  constexpr auto kBody = Fixed::kBody;
  constexpr int kWarps = Tiles::kTeamThreads / 32;
  if (threadIdx.x == 0) {
    for (int stage = 0; stage < Block::kStages; ++stage) {
      Block::filled(stage).initialize(1);
      Block::freed(stage).initialize(kWarps);
    }
    Block::turns().initialize(kWarps);
    hopper::publish_writes();
  }
  __syncthreads();
  asm volatile("griddepcontrol.wait;" ::: "memory");  // as in entry.cuh
  // The copier's warps hand their registers to the teams.
  if (threadIdx.x >= Tiles::kTeams * Tiles::kTeamThreads) {
    hopper::lower_registers<40>();
    if (threadIdx.x == Tiles::kTeams * Tiles::kTeamThreads) Block::copy_operands(maps.at[0], maps.at[1]);
  } else {
    hopper::raise_registers<232>();
    Buffers of_pass{};
#pragma unroll
    for (int i = 2; i < Buffers::kLimit; ++i) of_pass.at[i - 2] = buffers.at[i];
    const TileTeam<Fixed> team(buffers.at[kBody.tiles.product_buffer]);
    kBody.pass(team.item(), team, of_pass);
  }
}

}  // namespace lockstep

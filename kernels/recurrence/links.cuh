// How the blocks of a group exchange vectors. Exchanges are numbered from 0 for each stream, and alternate between
// two mailboxes. A block sends exchange e + 1 only after it has read e, so e + 2 never overtakes a reader.
#pragma once

#include "kernels/recurrence/tiling.cuh"

namespace lockstep {

using Quad = Vector<unsigned, 4>;

extern __shared__ __align__(128) char sweep_shared[];

__forceinline__ unsigned shared_address(int offset) {
  return static_cast<unsigned>(__cvta_generic_to_shared(sweep_shared)) + offset;
}

// Stores go straight into the receiver's shared memory and count toward a barrier there.
// A block that is a group by itself needs only ordinary stores and barriers.
template <class Fixed>
class ClusterLink {
 public:
  static constexpr int kBlocks = Fixed::kBody.group_blocks();

  // Shared memory must be zeroed and the block in step.
  __forceinline__ explicit ClusterLink(const Buffers&) {
    if (kBlocks == 1) return;
    if (threadIdx.x < 2 * Fixed::kBody.streams) {
      asm volatile("mbarrier.init.shared::cta.b64 [%0], 1;" ::"r"(shared_address(8 * threadIdx.x)) : "memory");
    }
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    meet();
  }

  // A block's shared memory must outlive the stores to it.
  __forceinline__ void close() const {
    if (kBlocks > 1) meet();
  }

  __forceinline__ void send(int stream, int exchange, int block, int offset, const Quad& data) const {
    const int box = 2 * stream + exchange % 2U;
    if (kBlocks == 1) return write_as(sweep_shared + mailbox(box) + offset, data);
    asm volatile(
        "st.async.weak.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%0], {%1, %2, %3, %4}, [%5];" ::"r"(
            remote(mailbox(box) + offset, block)),
        "r"(data.at[0]), "r"(data.at[1]), "r"(data.at[2]), "r"(data.at[3]), "r"(remote(8 * box, block))
        : "memory");
  }

  // Eight neighbouring lanes hold the same data, and share the work.
  __forceinline__ void send_to_all(int stream, int exchange, int offset, const Quad& data) const {
#pragma unroll
    for (int first = 0; first < kBlocks; first += 8) {
      const int block = first + threadIdx.x % 8;
      if (block < kBlocks) send(stream, exchange, block, offset, data);
    }
  }

  __forceinline__ void publish(int) const {}

  __forceinline__ void wait(int stream, int exchange) const {
    if (kBlocks == 1) return __syncthreads();
    constexpr int kBytes = Fixed::kBody.exchange_bytes();
    const unsigned barrier = shared_address(8 * (2 * stream + exchange % 2U));
    if (threadIdx.x == 0)
      asm volatile("mbarrier.arrive.expect_tx.shared::cta.b64 _, [%0], %1;" ::"r"(barrier), "n"(kBytes) : "memory");
    unsigned done;
    do {
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(done)
                   : "r"(barrier), "r"(exchange / 2U % 2)
                   : "memory");
    } while (done == 0);
  }

  __forceinline__ Quad load(int stream, int exchange, int offset) const {
    return read_as<Quad>(sweep_shared + mailbox(2 * stream + exchange % 2U) + offset);
  }

  // For each of the thread's elements, the sum of what all blocks sent.
  __forceinline__ void sum(int stream, int exchange, float* sums) const {
    constexpr int kElements = Fixed::kBody.elements();
    const auto* parts = reinterpret_cast<const float*>(sweep_shared + mailbox(2 * stream + exchange % 2U));
#pragma unroll
    for (int i = 0; i * kSweepThreads < kElements; ++i) {
      const int element = smaller<int>(i * kSweepThreads + threadIdx.x, kElements - 1);
      float halves[2] = {};
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) halves[block % 2] += parts[block * kElements + element];
      sums[i] = halves[0] + halves[1];
    }
  }

 private:
  __forceinline__ static int mailbox(int box) {
    constexpr int kBytes = Fixed::kBody.mailbox_bytes();
    return PersistentSweep::mailboxes_at() + box * kBytes;
  }

  __forceinline__ static unsigned remote(int offset, int block) {
    unsigned address;
    asm("mapa.shared::cluster.u32 %0, %1, %2;" : "=r"(address) : "r"(shared_address(0)), "r"(block));
    return address + offset;
  }

  __forceinline__ static void meet() { asm volatile("barrier.cluster.arrive;\nbarrier.cluster.wait;" ::: "memory"); }
};

// For groups too large for a cluster: mailboxes in global memory, and a counter of the blocks that have written.
// The launch is cooperative, so all blocks are resident and none waits for one that cannot start.
template <class Fixed>
class GridLink {
 public:
  static constexpr int kBlocks = Fixed::kBody.group_blocks();

  __forceinline__ explicit GridLink(const Buffers& buffers) {
    constexpr long long kCounters = Fixed::kBody.counter_bytes();
    const long long first_stream = blockIdx.x / kBlocks * Fixed::kBody.streams;
    counters_ = buffers.as<char>(ForwardSlot::scratch) + first_stream * PersistentSweep::kCounterBytes;
    mailboxes_ = buffers.as<char>(ForwardSlot::scratch) + kCounters + 2 * first_stream * kPerGroup * kBytes;
  }

  __forceinline__ void close() const {}

  __forceinline__ void send(int stream, int exchange, int block, int offset, const Quad& data) const {
    write_as(mailbox(stream, exchange, block) + offset, data);
  }

  __forceinline__ void send_to_all(int stream, int exchange, int offset, const Quad& data) const {
    if (threadIdx.x % 8 == 0) send(stream, exchange, 0, offset, data);
  }

  // The last warp signals and the first one polls, so that the fence's wait does not delay the next stream's poll.
  __forceinline__ void publish(int stream) const {
    __syncthreads();
    if (threadIdx.x == kSweepThreads - 1)
      asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter(stream)) : "memory");
  }

  __forceinline__ void wait(int stream, int exchange) const {
    if (threadIdx.x == 0) {
      unsigned arrived;
      do {
        asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(arrived) : "l"(counter(stream)) : "memory");
      } while (arrived < (exchange + 1U) * kBlocks);
    }
    __syncthreads();
  }

  __forceinline__ Quad load(int stream, int exchange, int offset) const {
    Quad data;
    asm volatile("ld.global.cg.v4.u32 {%0, %1, %2, %3}, [%4];"
                 : "=r"(data.at[0]), "=r"(data.at[1]), "=r"(data.at[2]), "=r"(data.at[3])
                 : "l"(mailbox(stream, exchange, blockIdx.x % kPerGroup) + offset));
    return data;
  }

  // Teams of threads each sum some of the senders, 16 bytes at a time, and meet in shared memory.
  __forceinline__ void sum(int stream, int exchange, float* sums) const {
    constexpr int kElements = Fixed::kBody.elements();
    constexpr int kTeam = kElements / 4, kTeams = kSweepThreads / kTeam, kRounds = ceil_div(kBlocks, kTeams);
    const int team = threadIdx.x / kTeam;
    Quad parts[kRounds];
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const int block = round * kTeams + team;
      parts[round] = block < kBlocks ? load(stream, exchange, (block * kTeam + threadIdx.x % kTeam) * 16) : Quad{};
    }
    Vector<float, 4> total{};
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
#pragma unroll
      for (int i = 0; i < 4; ++i) total.at[i] += __uint_as_float(parts[round].at[i]);
    }
    auto* totals = reinterpret_cast<float*>(sweep_shared + PersistentSweep::mailboxes_at());
    write_as(totals + 4 * threadIdx.x, total);
    __syncthreads();
#pragma unroll
    for (int i = 0; i * kSweepThreads < kElements; ++i) {
      sums[i] = 0;
#pragma unroll
      for (int other = 0; other < kTeams; ++other)
        sums[i] += totals[other * kElements + smaller<int>(i * kSweepThreads + threadIdx.x, kElements - 1)];
    }
  }

 private:
  static constexpr int kPerGroup = Fixed::kBody.mailboxes_per_group();
  static constexpr int kBytes = Fixed::kBody.mailbox_bytes();

  __forceinline__ char* counter(int stream) const { return counters_ + stream * PersistentSweep::kCounterBytes; }
  __forceinline__ char* mailbox(int stream, int exchange, int block) const {
    return mailboxes_ + ((2 * stream + exchange % 2U) * kPerGroup + block) * kBytes;
  }

  char *counters_, *mailboxes_;
};

}  // namespace lockstep

// How the blocks of a group exchange vectors. Exchanges are numbered from 0 for each stream, and alternate between
// two mailboxes. A block sends exchange e + 1 only after it has read e, so e + 2 never overtakes a reader.
#pragma once

#include "kernels/cuda/hopper.cuh"
#include "kernels/recurrence/group.cuh"

namespace lockstep {

// Stores go straight into the receiver's shared memory and count toward a barrier there.
// A block that is a group by itself has one stream, and needs only ordinary stores and barriers.
template <class Fixed>
class ClusterLink {
 public:
  static constexpr int kBlocks = Fixed::kBody.group_blocks();

  // Shared memory must be zeroed and the block in step.
  __forceinline__ explicit ClusterLink(const Buffers&) {
    if (kBlocks == 1) return;
    if (threadIdx.x < 2 * Fixed::kBody.streams) hopper::Barrier{shared_address(8 * threadIdx.x)}.initialize(1);
    asm volatile("fence.mbarrier_init.release.cluster;" ::: "memory");
    meet();
  }

  // A block's shared memory must outlive the stores to it.
  __forceinline__ void close() const {
    if (kBlocks > 1) meet();
  }

  __forceinline__ void send(int stream, int exchange, int block, int offset, const Quad& data) const {
    const int box = 2 * stream + exchange % 2U;
    if (kBlocks == 1) return write_as(block_memory + mailbox(box) + offset, data);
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
      const int block = first + role_thread() % 8;
      if (block < kBlocks) send(stream, exchange, block, offset, data);
    }
  }

  __forceinline__ void publish(int) const {
    if (kBlocks == 1) meet_other_role();
  }

  __forceinline__ void wait(int stream, int exchange) const {
    if (kBlocks == 1) return meet_other_role();
    constexpr int kBytes = Fixed::kBody.exchange_bytes();
    const unsigned barrier = shared_address(8 * (2 * stream + exchange % 2U));
    if (role_thread() == 0) hopper::Barrier{barrier}.arrive_expecting(kBytes);
    unsigned done;
    unsigned tries = 0;
    do {
      // A peer this late is being held up, as under a sanitizer, and polling would only hold it up more.
      if (++tries > kEagerTries) __nanosleep(16 * tries);
      asm volatile("{ .reg .pred p; mbarrier.try_wait.parity.shared::cta.b64 p, [%1], %2; selp.u32 %0, 1, 0, p; }"
                   : "=r"(done)
                   : "r"(barrier), "r"(exchange / 2U % 2)
                   : "memory");
    } while (done == 0);
  }

  __forceinline__ Quad load(int stream, int exchange, int offset) const {
    return read_as<Quad>(block_memory + mailbox(2 * stream + exchange % 2U) + offset);
  }

  // For each of the thread's elements, the sum of what all blocks sent.
  __forceinline__ void sum(int stream, int exchange, float* sums) const {
    constexpr int kElements = Fixed::kBody.elements();
    const auto* parts = reinterpret_cast<const float*>(block_memory + mailbox(2 * stream + exchange % 2U));
#pragma unroll
    for (int i = 0; i * kRoleThreads < kElements; ++i) {
      const int element = smaller<int>(i * kRoleThreads + role_thread(), kElements - 1);
      float halves[2] = {};
#pragma unroll
      for (int block = 0; block < kBlocks; ++block) halves[block % 2] += parts[block * kElements + element];
      sums[i] = halves[0] + halves[1];
    }
  }

  __forceinline__ static void end_sum() {}

 private:
  static constexpr unsigned kEagerTries = 256;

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
    if (threadIdx.x < 2) hopper::Barrier{shared_address(8 * threadIdx.x)}.initialize(kRoleThreads);
    __syncthreads();
  }

  __forceinline__ void close() const {}

  __forceinline__ void send(int stream, int exchange, int block, int offset, const Quad& data) const {
    if (is_wanted(stream, threadIdx.x % 4)) write_as(mailbox(stream, exchange, block) + offset, data);
  }

  __forceinline__ void send_to_all(int stream, int exchange, int offset, const Quad& data) const {
    if (role_thread() % 8 == 0) write_as(mailbox(stream, exchange, 0) + offset, data);
  }

  __forceinline__ void publish(int stream) const {
    meet_own_role<true>();
    if (role_thread() == kRoleThreads - 1)
      asm volatile("red.release.gpu.global.add.u32 [%0], 1;" ::"l"(counter(stream)) : "memory");
  }

  // Forward, one thread asks for the block. Backward, each warp asks for itself, since warps that wait at a barrier in
  // memory slow the product beside them.
  __forceinline__ void wait(int stream, int exchange) const {
    if (Group<Fixed>::kBackward || role_thread() == 0) {
      unsigned arrived;
      do {
        asm volatile("ld.acquire.gpu.global.u32 %0, [%1];" : "=r"(arrived) : "l"(counter(stream)) : "memory");
      } while (arrived < (exchange + 1U) * kBlocks);
    }
    if (!Group<Fixed>::kBackward) meet_own_role<false>();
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
    constexpr int kTeam = kElements / 4, kTeams = kRoleThreads / kTeam, kRounds = ceil_div(kBlocks, kTeams);
    const int team = role_thread() / kTeam;
    Quad parts[kRounds];
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
      const int block = round * kTeams + team;
      parts[round] = block < kBlocks && is_wanted(stream, role_thread() % kTeam / (kTeam / 4))
                         ? load(stream, exchange, (block * kTeam + role_thread() % kTeam) * 16)
                         : Quad{};
    }
    Vector<float, 4> total{};
#pragma unroll
    for (int round = 0; round < kRounds; ++round) {
#pragma unroll
      for (int i = 0; i < 4; ++i) total.at[i] += __uint_as_float(parts[round].at[i]);
    }
    auto* totals = reinterpret_cast<float*>(block_memory + PersistentSweep::mailboxes_at());
    write_as(totals + 4 * role_thread(), total);
    meet_own_role<false>();
#pragma unroll
    for (int i = 0; i * kRoleThreads < kElements; ++i) {
      sums[i] = 0;
#pragma unroll
      for (int other = 0; other < kTeams; ++other)
        sums[i] += totals[other * kElements + smaller<int>(i * kRoleThreads + role_thread(), kElements - 1)];
    }
  }

  // Needed between two sums unless the roles meet there.
  __forceinline__ static void end_sum() { meet_own_role<false>(); }

 private:
  static constexpr int kPerGroup = Fixed::kBody.mailboxes_per_group();
  static constexpr int kBytes = Fixed::kBody.mailbox_bytes();

  // In memory, since racecheck takes a numbered barrier that only half of the block joins for one of the whole block.
  template <bool Sends>
  __forceinline__ static void meet_own_role() {
    asm volatile(
        "{ .reg .b64 phase; .reg .pred done; mbarrier.arrive.shared::cta.b64 phase, [%0];\n"
        "again: mbarrier.try_wait.shared::cta.b64 done, [%0], phase; @!done bra again; }" ::"r"(
            shared_address(Sends ? 0 : 8))
        : "memory");
  }

  // Backward, the traffic is the cost, so pairs of sequences past the batch's end stay at home.
  __forceinline__ static bool is_wanted(int stream, int pair) {
    return Group<Fixed>::first_sequence() + stream * kTileSequences + 2 * pair < Fixed::kBody.sweep.batch;
  }

  __forceinline__ char* counter(int stream) const { return counters_ + stream * PersistentSweep::kCounterBytes; }
  __forceinline__ char* mailbox(int stream, int exchange, int block) const {
    return mailboxes_ + ((2 * stream + exchange % 2U) * kPerGroup + block) * kBytes;
  }

  char *counters_, *mailboxes_;
};

template <class Fixed, bool InCluster = Fixed::kBody.in_cluster != 0>
struct Link : ClusterLink<Fixed> {
  using ClusterLink<Fixed>::ClusterLink;
};

template <class Fixed>
struct Link<Fixed, false> : GridLink<Fixed> {
  using GridLink<Fixed>::GridLink;
};

}  // namespace lockstep

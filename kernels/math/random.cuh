// Counter-based random numbers: a value depends on its coordinates alone, so any rank or thread can compute it.
#pragma once

#include "kernels/math/base.cuh"

namespace lockstep {

// Keeps the uses of one seed independent of each other.
enum class RandomUse : unsigned { shuffle, dropout, initialization, data, sampling, augmentation };

struct RandomBits {
  unsigned word[4];
};

// Philox4x32-10 (Salmon et al., SC 2011).
LOCKSTEP_INLINE RandomBits philox(unsigned key0, unsigned key1, RandomBits counter) {
  LOCKSTEP_UNROLL
  for (int round = 0; round < 10; ++round) {
    const unsigned long long first = 0xD2511F53ULL * counter.word[0];
    const unsigned long long second = 0xCD9E8D57ULL * counter.word[2];
    counter = {{static_cast<unsigned>(second >> 32U) ^ counter.word[1] ^ key0, static_cast<unsigned>(second),
                static_cast<unsigned>(first >> 32U) ^ counter.word[3] ^ key1, static_cast<unsigned>(first)}};
    key0 += 0x9E3779B9U;
    key1 += 0xBB67AE85U;
  }
  return counter;
}

LOCKSTEP_INLINE RandomBits random_bits(unsigned seed, RandomUse use, unsigned a, unsigned b = 0, unsigned c = 0,
                                       unsigned d = 0) {
  return philox(seed, static_cast<unsigned>(use), {{a, b, c, d}});
}

// In (0, 1), without either end.
LOCKSTEP_INLINE float unit_interval(unsigned bits) { return (static_cast<float>(bits >> 9U) + 0.5F) * 0x1p-23F; }

LOCKSTEP_INLINE float standard_normal(unsigned first, unsigned second) {
  return sqrtf(-2 * logf(unit_interval(first))) * cosf(6.283185307F * unit_interval(second));
}

// A seeded permutation of the numbers below the least power of four that reaches `count`: a Feistel network.
struct Scrambler {
  unsigned half_bits = 2;
  RandomBits keys;

  LOCKSTEP_INLINE Scrambler(int count, unsigned seed, unsigned epoch)
      : keys(random_bits(seed, RandomUse::shuffle, epoch)) {
    while ((1ULL << (2 * half_bits)) < static_cast<unsigned long long>(count)) ++half_bits;
  }

  LOCKSTEP_INLINE unsigned operator()(unsigned value) const {
    const unsigned mask = (1U << half_bits) - 1;
    unsigned left = value >> half_bits;
    unsigned right = value & mask;
    LOCKSTEP_UNROLL
    for (unsigned round = 0; round < 8; ++round) {
      unsigned hash = (right + keys.word[round % 4] + round * 0x9E3779B9U) * 0x85EBCA6BU;
      hash = (hash ^ (hash >> 13U)) * 0xC2B2AE35U;
      const unsigned mixed = left ^ ((hash ^ (hash >> 16U)) & mask);
      left = right;
      right = mixed;
    }
    return left << half_bits | right;
  }
};

// Element `index` of a seeded permutation of 0..count-1: scrambled until it lands in range.
LOCKSTEP_INLINE int permuted(int index, int count, unsigned seed, unsigned epoch) {
  const Scrambler scramble(count, seed, epoch);
  auto value = static_cast<unsigned>(index);
  do {
    value = scramble(value);
  } while (value >= static_cast<unsigned>(count));
  return static_cast<int>(value);
}

}  // namespace lockstep

// Mixup and cutmix: each example is mixed with the one before it in the global batch, and the first with the last.
#pragma once

#include "kernels/batch/augmentation.cuh"
#include "kernels/batch/batch.cuh"

namespace lockstep {

// The example that a filled slot is mixed with. For slot 0 it may be another rank's, or another micro-batch's.
LOCKSTEP_INLINE int partner_of(const Cursor& cursor, int slot) {
  return cursor.example(cursor.position(slot) > 0 ? slot - 1 : cursor.sharding.batch_size(cursor.step) - 1);
}

// How all examples of one step are mixed.
struct Mix {
  float share;  // of an example itself; the rest is its partner's
  int is_cut;
  int top, left, bottom, right;  // if so, the pixels that are the partner's

  // As torchvision's MixUp and CutMix.
  LOCKSTEP_INLINE static Mix choose(const Augmentation& augmentation, unsigned seed, int step, Extent image) {
    const RandomBits bits = draw(seed, step, 0, 0);
    const bool cuts = augmentation.cutmix > 0 && (augmentation.mixup <= 0 || unit_interval(bits.word[0]) < 0.5F);
    const float alpha = cuts ? augmentation.cutmix : augmentation.mixup;
    const float beta = 1 / (1 + expf(log_of_gamma(alpha, seed, step, 1) - log_of_gamma(alpha, seed, step, 2)));
    if (!cuts) return {beta, 0, 0, 0, 0, 0};

    const int y = up_to(bits.word[1], image.height - 1), x = up_to(bits.word[2], image.width - 1);
    const auto reach = [&](int side) { return static_cast<int>(0.5F * sqrtf(1 - beta) * static_cast<float>(side)); };
    Mix mix{0,
            1,
            larger(y - reach(image.height), 0),
            larger(x - reach(image.width), 0),
            smaller(y + reach(image.height), image.height),
            smaller(x + reach(image.width), image.width)};
    mix.share = 1 - static_cast<float>((mix.bottom - mix.top) * (mix.right - mix.left)) /
                        static_cast<float>(image.height * image.width);
    return mix;
  }

  constexpr float share_at(int y, int x) const {
    if (is_cut == 0) return share;
    return y >= top && y < bottom && x >= left && x < right ? 0 : 1;
  }

 private:
  // The last coordinate sets these apart from a view's.
  LOCKSTEP_INLINE static RandomBits draw(unsigned seed, int step, int which, int turn) {
    return random_bits(seed, RandomUse::augmentation, step, which, turn, 1);
  }

  // Of a Gamma(alpha) variate, which for a small alpha underflows. Marsaglia and Tsang's method draws Gamma(alpha + 1).
  LOCKSTEP_INLINE static float log_of_gamma(float alpha, unsigned seed, int step, int which) {
    const float d = alpha + 2.0F / 3;
    for (int turn = 0;; ++turn) {
      const RandomBits bits = draw(seed, step, which, turn);
      const float normal = standard_normal(bits.word[0], bits.word[1]);
      const float root = 1 + normal / sqrtf(9 * d);
      const float cube = root * root * root;
      if (root <= 0 || logf(unit_interval(bits.word[2])) > normal * normal / 2 + d * (1 - cube + logf(cube))) continue;
      return logf(d * cube) + logf(unit_interval(bits.word[3])) / alpha;
    }
  }
};

// Reads only what has a share.
template <class Read>
LOCKSTEP_INLINE Pack mixed(float share, Read read) {
  const Pack own = share > 0 ? read(false) : splat(0), partner = share < 1 ? read(true) : splat(0);
  return make_pack([&](int i) { return share * own[i] + (1 - share) * partner[i]; });
}

// cursor -> source row, filled, the partner's source row, each [slots, 1] as for Deal; a Mix
// A stage of the ring holds the partner of slot 0 after its `slots` examples.
struct DealPairs {
  static constexpr const char* kName = "DealPairs";
  static constexpr const char* kHeader = "kernels/batch/mixing.cuh";
  int slots, stages;
  Augmentation augmentation;
  Extent image;

  constexpr int items() const { return slots; }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int slot, const Team& /*team*/, const Buffers& buffers) const {
    const Cursor cursor = *buffers.as<Cursor>(0);
    const bool filled = cursor.is_filled(slot);
    int row = -1, partner = -1;
    if (filled && stages > 0) {
      row = cursor.stage(stages) * (slots + 1) + slot;
      partner = slot > 0 ? row - 1 : row + slots;
    } else if (filled) {
      row = cursor.example(slot);
      partner = partner_of(cursor, slot);
    }
    buffers.as<int>(1)[slot] = row;
    buffers.as<int>(2)[slot] = filled ? 1 : 0;
    buffers.as<int>(3)[slot] = partner;
    if (slot == 0) *buffers.as<Mix>(4) = Mix::choose(augmentation, cursor.sharding.seed, cursor.step, image);
  }
};

// source, source row [slots, 1], the partner's source row [slots, 1], a Mix -> batch
struct GatherMixed {
  static constexpr const char* kName = "GatherMixed";
  static constexpr const char* kHeader = "kernels/batch/mixing.cuh";
  Gather each;

  constexpr int items() const { return each.items(); }
  static constexpr TeamShape team() { return {}; }

  template <class Team>
  LOCKSTEP_INLINE void operator()(int item, const Team& /*team*/, const Buffers& buffers) const {
    const PackPlace at(each.batch, item);
    const int slot = at.row / each.rows_per_example;
    const auto read = [&](bool is_partner) {
      return each.read(buffers.at[0], buffers.as<int>(is_partner ? 2 : 1)[slot], at.row % each.rows_per_example,
                       at.col);
    };
    const Pack values = buffers.as<int>(1)[slot] >= 0 ? mixed(buffers.as<Mix>(3)->share, read) : splat(0);
    each.batch.store_pack(buffers.at[4], at.row, at.col, values);
  }
};

}  // namespace lockstep

#include "runtime/compiler/store/parameter.hpp"

#include <zlib.h>

#include <algorithm>

#include "kernels/math/random.cuh"
#include "kernels/system/work.hpp"

namespace lockstep {
namespace {

// Calls visit(index in PyTorch's order, index in the bank) for each element.
template <class Visit>
void for_each_element(const Parameter& parameter, Visit visit) {
  const Layout layout = parameter.stored.layout();
  const Shape& shape = parameter.shape;
  const int64_t channels = parameter.is_filter ? shape[1] : 1;
  const int64_t taps = parameter.is_filter ? element_count(std::span(shape).subspan(2)) : 1;
  for (int64_t row = 0, index = 0; row < layout.rows; ++row) {
    for (int64_t col = 0; col < layout.cols; ++col, ++index) {
      const int64_t within = channels == 1 ? 0 : index % (channels * taps);
      visit(channels == 1 ? index : index - within + within % channels * taps + within / channels,
            parameter.placement.offset + row * layout.pitch + col);
    }
    note_work();
  }
}

}  // namespace

void Parameter::pack(std::span<const float> values, std::span<float> bank) const {
  for_each_element(*this, [&](size_t index, size_t place) { bank[place] = values[index]; });
}

std::vector<float> Parameter::unpack(std::span<const float> bank) const {
  std::vector<float> values(element_count(shape));
  for_each_element(*this, [&](size_t index, size_t place) { values[index] = bank[place]; });
  return values;
}

std::vector<float> Parameter::draw(const Initializer& how, unsigned seed) const {
  const auto stream = static_cast<unsigned>(crc32_z(0, reinterpret_cast<const Bytef*>(name.data()), name.size()));
  const bool is_normal = how.kind == Initializer::Kind::normal;
  std::vector<float> values(element_count(shape));
  RandomBits bits{};
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t word = is_normal ? 2 * i : i;
    if (i % (1U << 24U) == 0) note_work();
    if (word % 4 == 0) bits = random_bits(seed, RandomUse::initialization, stream, word / 4, (word / 4) >> 32U);
    const unsigned* next = &bits.word[word % 4];
    values[i] = how.scale * (is_normal ? standard_normal(next[0], next[1]) : 2 * unit_interval(next[0]) - 1);
  }
  std::fill(values.begin() + initializer.fixed_begin, values.begin() + initializer.fixed_end, initializer.fixed_value);
  return values;
}

}  // namespace lockstep

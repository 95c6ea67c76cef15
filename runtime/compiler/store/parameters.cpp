#include "runtime/compiler/store/parameters.hpp"

#include <zlib.h>

#include <algorithm>

#include "kernels/core/error.hpp"
#include "kernels/math/random.cuh"

namespace lockstep {
namespace {

// Calls visit(index in PyTorch's order, index in the flat buffer) for each element.
template <class Visit>
void for_each_element(const Parameter& parameter, Visit visit) {
  const Layout layout = parameter.stored.layout();
  const Shape& shape = parameter.shape;
  const int64_t channels = shape.size() == 4 ? shape[1] : 1;
  const int64_t taps = shape.size() == 4 ? shape[2] * shape[3] : 1;
  for (int64_t row = 0, index = 0; row < layout.rows; ++row) {
    for (int64_t col = 0; col < layout.cols; ++col, ++index) {
      const int64_t within = channels == 1 ? 0 : index % (channels * taps);
      visit(channels == 1 ? index : index - within + within % channels * taps + within / channels,
            parameter.offset + row * layout.pitch + col);
    }
  }
}

}  // namespace

void Parameter::pack(std::span<const float> values, std::span<float> flat) const {
  for_each_element(*this, [&](size_t index, size_t place) { flat[place] = values[index]; });
}

std::vector<float> Parameter::unpack(std::span<const float> flat) const {
  std::vector<float> values(element_count(shape));
  for_each_element(*this, [&](size_t index, size_t place) { values[index] = flat[place]; });
  return values;
}

std::vector<float> Parameter::draw(const Initializer& how, unsigned seed) const {
  const auto stream = static_cast<unsigned>(crc32_z(0, reinterpret_cast<const Bytef*>(name.data()), name.size()));
  const bool is_normal = how.kind == Initializer::Kind::normal;
  std::vector<float> values(element_count(shape));
  RandomBits bits{};
  for (size_t i = 0; i < values.size(); ++i) {
    const size_t word = is_normal ? 2 * i : i;
    if (word % 4 == 0) bits = random_bits(seed, RandomUse::initialization, stream, word / 4);
    const unsigned* next = &bits.word[word % 4];
    values[i] = how.scale * (is_normal ? standard_normal(next[0], next[1]) : 2 * unit_interval(next[0]) - 1);
  }
  std::fill(values.begin() + initializer.fixed_begin, values.begin() + initializer.fixed_end, initializer.fixed_value);
  return values;
}

const Parameter& Statistics::declare(const std::string& name, int64_t count, float value) {
  if (const Parameter* known = find(name)) return *known;
  if (settled->memory) fail("{} first appears after the statistics were allocated", name);
  all.push_back({name, {count}, {DType::f32, {count}}, floats(), Initializer::constant(value, count)});
  pending->bytes = settled->bytes += round_up<size_t>(count, kPack) * sizeof(float);
  return all.back();
}

const Parameter* Statistics::find(const std::string& name) const {
  const auto found = std::ranges::find(all, name, &Parameter::name);
  return found == all.end() ? nullptr : &*found;
}

const Parameter& Parameters::declare(const std::string& name, const Shape& shape, const Shape& stored,
                                     const Initializer& initializer, bool wants_copy) {
  if (const Parameter* known = find(name)) {
    if (known->shape != shape)
      refuse("parameter {} is used with shapes {} and {}", name, to_text(known->shape), to_text(shape));
    return *known;
  }
  if (weights_->memory) fail("parameter {} first appears after the weights were allocated", name);
  const Spec spec{DType::f32, stored};
  spec.check_size();
  index_[name] = list_.size();
  list_.push_back({name, shape, spec, floats_, initializer});
  floats_ += round_up(spec.elements_as_weight(), kAlignment);
  if (floats_ > kMostElements) refuse("the model is past the limit of {} parameters", kMostElements);
  weights_->bytes = floats_ * size_of(DType::f32);
  if (!wants_copy && list_.back().offset == copies_begin_) copies_begin_ = floats_;
  bf16_weights_->bytes = (floats_ - copies_begin_) * size_of(DType::bf16);
  return list_.back();
}

Buffer Parameters::buffer_of(const Parameter& parameter, KernelGraph& graph) const {
  const Buffer buffer = graph.persistent(parameter.stored, weights_, parameter.offset * size_of(DType::f32));
  Storage& storage = graph.storage(buffer);
  storage.is_parameter = storage.needs_gradient = storage.has_zero_rows = true;
  if (graph.compute_type() != DType::bf16 || parameter.offset < copies_begin_) return buffer;
  storage.working_copy = graph.persistent(parameter.stored.with_type(DType::bf16), bf16_weights_,
                                          (parameter.offset - copies_begin_) * size_of(DType::bf16));
  graph.storage(storage.working_copy).has_zero_rows = true;
  return buffer;
}

const Parameter* Parameters::find(const std::string& name) const {
  const auto entry = index_.find(name);
  return entry == index_.end() ? nullptr : &list_[entry->second];
}

}  // namespace lockstep

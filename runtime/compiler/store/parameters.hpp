#pragma once

#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "layers/graph/initializer.hpp"
#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

struct Parameter {
  std::string name;
  Shape shape;    // as PyTorch has it
  Spec stored;    // as kernels have it; a shape of rank 4 has its channels moved last
  size_t offset;  // in floats, into the flat buffers
  Initializer initializer;

  // Conversions between PyTorch's element order and the stored one, with its padding.
  void pack(std::span<const float> values, std::span<float> flat) const;
  std::vector<float> unpack(std::span<const float> flat) const;

  // In PyTorch's order. Depends on the seed and the name alone.
  std::vector<float> draw(const Initializer& how, unsigned seed) const;
};

// Figures that training measures instead of learning, such as a running mean, in a flat buffer of their own.
struct Statistics {
  std::vector<Parameter> all;
  // A step works on `pending`. At its end that replaces `settled`, or if the step is skipped, the other way round.
  std::shared_ptr<Region> settled = make_region(0), pending = make_region(0);
  bool differ_between_ranks = false;  // then the ranks settle on their mean

  // Adds `count` figures that start as `value`, or returns those of that name.
  const Parameter& declare(const std::string& name, int64_t count, float value);
  const Parameter* find(const std::string& name) const;
  size_t floats() const { return settled->bytes / sizeof(float); }
};

// A model's weights, in one flat buffer in the order of first use. Gradients and optimizer state mirror it.
class Parameters {
 public:
  // Adds the parameter, or returns the one of that name.
  const Parameter& declare(const std::string& name, const Shape& shape, const Shape& stored,
                           const Initializer& initializer, bool wants_copy = true);
  // Its weights in `graph`, with their copy in the compute type if they have one.
  Buffer buffer_of(const Parameter& parameter, KernelGraph& graph) const;

  const std::vector<Parameter>& all() const { return list_; }
  const Parameter* find(const std::string& name) const;
  size_t floats() const { return floats_; }

  const std::shared_ptr<Region>& weights() const { return weights_; }
  // Mirrors the weights from copies_begin() on. Tables at the start, which are only looked up, need no copy.
  size_t copies_begin() const { return copies_begin_; }
  const std::shared_ptr<Region>& bf16_weights() const { return bf16_weights_; }

  // Each parameter starts at a multiple of this: 256 bytes in bf16.
  static constexpr size_t kAlignment = 128;

  Statistics statistics;

 private:
  std::vector<Parameter> list_;
  std::map<std::string, size_t> index_;
  size_t floats_ = 0, copies_begin_ = 0;
  std::shared_ptr<Region> weights_ = make_region(0), bf16_weights_ = make_region(0);
};

}  // namespace lockstep

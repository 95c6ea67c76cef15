#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "kernels/core/region.hpp"
#include "kernels/core/spec.hpp"
#include "layers/graph/initializer.hpp"

namespace lockstep {

// Tensors that are treated alike lie end to end, in the order of their first use.
enum class Bank {
  trainable,   // gradients and the optimizer's state mirror it
  statistics,  // figures that training measures instead of learning, such as a running mean
  frozen,      // weights and statistics that never change
};

// The same weights on the device in two types.
struct WeightRegions {
  std::shared_ptr<Region> f32 = make_region(0), bf16 = make_region(0);
};

struct Placement {
  Bank bank;
  size_t offset, size;  // in elements of the bank, padding included
  // Only a frozen tensor has regions of its own, so that a copy which no kernel reads takes no memory.
  WeightRegions own{nullptr, nullptr};
};

struct Parameter {
  std::string name;
  Shape shape;  // as PyTorch has it
  Spec stored;  // as kernels have it
  Initializer initializer;
  DType working_type = DType::f32;  // of the copy that matrix products and convolutions read
  bool is_filter = false;           // whether `stored` has the channels, which are axis 1 of `shape`, moved last
  bool is_statistic = false;
  int group = 0;  // the optimizer's, counted from 1; 0 if it is in none
  Placement placement{};

  bool is_trainable() const { return placement.bank == Bank::trainable; }

  // Conversions between PyTorch's element order and its place in a buffer that mirrors its bank.
  void pack(std::span<const float> values, std::span<float> bank) const;
  std::vector<float> unpack(std::span<const float> bank) const;

  // In PyTorch's order. Depends on the seed and the name alone.
  std::vector<float> draw(const Initializer& how, unsigned seed) const;
};

}  // namespace lockstep

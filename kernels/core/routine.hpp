#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kernels/core/device.hpp"

namespace lockstep {

// A name for each of a kernel's buffers, in the order in which it takes them.
struct OperandNames {
  std::vector<std::string_view> inputs{}, outputs{};

  template <class... Names>
  void reads(Names... names) {
    (inputs.emplace_back(names), ...);
  }
  template <class... Names>
  void writes(Names... names) {
    (outputs.emplace_back(names), ...);
  }
};

// What a graph node computes, with all its shapes fixed.
class Routine {
 public:
  virtual ~Routine() = default;
  virtual std::string name() const = 0;
  virtual Kernel prepare(Device& device) const = 0;
  // Empty unless some pass looks into its nodes.
  virtual OperandNames operand_names() const { return {}; }
  // Whether it must run once before capture. Only for operations whose outputs the step rewrites anyway.
  virtual bool needs_rehearsal() const { return false; }
  // Its kernel body, if each row of the outputs takes the same number of items, which read only that row of any input
  // with as many rows. Such operations can share a kernel.
  virtual std::optional<PortableBody> row_wise_body() const { return std::nullopt; }
};

}  // namespace lockstep

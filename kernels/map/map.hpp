#pragma once

#include <memory>

#include "kernels/core/routine.hpp"
#include "kernels/map/expression.cuh"

namespace lockstep {

enum class Traversal { elements, sum_rows, sum_columns };

// An expression, stored element by element or summed. See map.cuh.
class MapRoutine : public Routine {
 public:
  MapRoutine(Traversal how, const Expression& what, const Layout& where)
      : traversal(how), expression(what), result(where) {}
  std::string name() const override;
  Kernel prepare(Device& device) const override;
  PortableBody body() const;

  Traversal traversal;
  Expression expression;
  Layout result;
};

// Adds up the rows of one input into `total`.
std::shared_ptr<const Routine> sum_of_parts(const Layout& parts, const Layout& total);

Kernel prepare_interpreter(const MapRoutine& map);

}  // namespace lockstep

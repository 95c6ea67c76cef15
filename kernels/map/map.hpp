#pragma once

#include "kernels/core/operation.hpp"
#include "kernels/map/expression.cuh"

namespace lockstep {

enum class Traversal { elements, sum_rows, sum_columns };

// An expression, stored element by element or summed. See map.cuh.
class MapOperation : public Operation {
 public:
  MapOperation(Traversal how, const Expression& what, const Layout& where)
      : traversal(how), expression(what), result(where) {}
  std::string name() const override;
  Kernel prepare(Device& device) const override;
  PortableBody body() const;

  // Copies or sums one operand as it is.
  static MapOperation of(Traversal how, const Layout& operand, const Layout& where);

  Traversal traversal;
  Expression expression;
  Layout result;
};

Kernel prepare_interpreter(const MapOperation& map);

}  // namespace lockstep

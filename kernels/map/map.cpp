#include "kernels/map/map.hpp"

#include <fmt/core.h>

#include "kernels/core/portable.hpp"
#include "kernels/map/map.cuh"

namespace lockstep {

std::string MapOperation::name() const {
  const char* kind = traversal == Traversal::elements   ? MapElements::kName
                     : traversal == Traversal::sum_rows ? SumRows::kName
                                                        : SumColumns::kName;
  return fmt::format("{} {}x{}", kind, expression.domain.rows, expression.domain.cols);
}

Kernel MapOperation::prepare(Device& device) const {
  if (device.kind() == DeviceKind::cpu) return prepare_interpreter(*this);
  if (traversal == Traversal::sum_rows) return prepare_generated(device, SumRows{expression, result});
  if (traversal == Traversal::sum_columns) return prepare_generated(device, SumColumns{expression, result});
  return prepare_generated(device, MapElements{expression, result});
}

}  // namespace lockstep

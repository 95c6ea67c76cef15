#include "kernels/map/map.hpp"

#include <fmt/core.h>

#include "kernels/core/portable.hpp"
#include "kernels/map/map.cuh"

namespace lockstep {

namespace {

template <class Use>
auto with_body(const MapOperation& map, Use use) {
  if (map.traversal == Traversal::sum_rows) return use(SumRows{map.expression, map.result});
  if (map.traversal == Traversal::sum_columns) return use(SumColumns{map.expression, map.result});
  return use(MapElements{map.expression, map.result});
}

}  // namespace

std::string MapOperation::name() const {
  return fmt::format("{} {}x{}", body().name, expression.domain.rows, expression.domain.cols);
}

Kernel MapOperation::prepare(Device& device) const {
  if (device.kind() == DeviceKind::cpu) return prepare_interpreter(*this);
  return with_body(*this, [&](const auto& body) { return prepare_generated(device, body); });
}

PortableBody MapOperation::body() const {
  return with_body(*this, [](const auto& body) { return described(body); });
}

MapOperation MapOperation::of(Traversal how, const Layout& operand, const Layout& where) {
  return {how, {operand, 1, 1, {{.operand = 0}}, {{operand, 1}}}, where};
}

}  // namespace lockstep

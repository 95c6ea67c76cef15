#include "kernels/map/map.hpp"

#include <fmt/core.h>

#include "kernels/core/portable.hpp"
#include "kernels/map/map.cuh"

namespace lockstep {

namespace {

template <class Use>
auto with_body(const MapRoutine& map, Use use) {
  if (map.traversal == Traversal::sum_rows) return use(SumRows{map.expression, map.result});
  if (map.traversal == Traversal::sum_columns) return use(SumColumns{map.expression, map.result});
  return use(MapElements{map.expression, map.result});
}

}  // namespace

std::string MapRoutine::name() const {
  return fmt::format("{} {}x{}", body().name, expression.domain.rows, expression.domain.cols);
}

Kernel MapRoutine::prepare(Device& device) const {
  if (device.kind() == DeviceKind::cpu) return prepare_interpreter(*this);
  return with_body(*this, [&](const auto& body) { return device.prepare(source_of(body)); });
}

PortableBody MapRoutine::body() const {
  return with_body(*this, [](const auto& body) { return described(body); });
}

std::shared_ptr<const Routine> sum_of_parts(const Layout& parts, const Layout& total) {
  return std::make_shared<MapRoutine>(Traversal::sum_rows, Expression{parts, 1, 1, {{.operand = 0}}, {{parts, 1}}},
                                      total);
}

}  // namespace lockstep

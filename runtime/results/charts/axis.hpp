#pragma once

#include <optional>
#include <string>
#include <vector>

namespace lockstep {

struct Axis {
  std::string label{};
  // By default, round numbers that take in all points. Points past an end are drawn on it.
  std::optional<double> from{}, to{};
  bool is_logarithmic = false;
  std::vector<std::string> names{};  // if any, the axis has only these places, at 0, 1 and so on
};

// An axis that has been fitted to its data.
class Ruler {
 public:
  struct Tick {
    double value;
    std::string label;  // may be empty
  };

  // Takes about `intervals` between round numbers.
  Ruler(const Axis& axis, double least, double greatest, int intervals);

  const std::vector<Tick>& ticks() const { return ticks_; }
  // From 0 to 1.
  double share_of(double value) const;

 private:
  void fit_linear(const Axis& axis, int intervals);
  void fit_logarithmic(const Axis& axis, int intervals);

  double from_, to_;
  bool is_logarithmic_;
  std::vector<Tick> ticks_;
};

}  // namespace lockstep

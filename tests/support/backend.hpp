// The devices and precisions that numeric tests run on. Only tests that need a GPU have "cuda" in their names.
#pragma once

#include <gtest/gtest.h>

#include <algorithm>
#include <ostream>
#include <string>
#include <tuple>

#include "comm/rank.hpp"
#include "kernels/math/layout.cuh"

namespace lockstep::test {

struct Backend {
  DeviceKind device = DeviceKind::cpu;
  DType type = DType::f32;

  bool is_gpu() const { return device == DeviceKind::cuda; }
  bool is_bf16() const { return type == DType::bf16; }
  std::string device_name() const { return is_gpu() ? "cuda" : "cpu"; }
  std::string precision_name() const { return is_bf16() ? "bf16" : "fp32"; }
  std::string name() const { return device_name() + "_" + precision_name(); }
  double tolerance(double in_fp32, double in_bf16) const { return is_bf16() ? in_bf16 : in_fp32; }

  // This process alone, on a device that all its tests share.
  const Rank& rank() const;
};

inline std::ostream& operator<<(std::ostream& out, const Backend& backend) { return out << backend.name(); }

constexpr Backend kCpu{}, kCpuBf16{DeviceKind::cpu, DType::bf16};
constexpr Backend kGpu{DeviceKind::cuda}, kGpuBf16{DeviceKind::cuda, DType::bf16};

inline auto every_device() { return testing::Values(kCpu, kGpu); }
inline auto every_backend() { return testing::Values(kCpu, kCpuBf16, kGpu, kGpuBf16); }

const World& lone_world();

// Marks the running test as skipped if the back end needs a GPU and there is none.
void skip_if_absent(const Backend& backend);

class BackendTest : public testing::TestWithParam<Backend> {
 protected:
  void SetUp() override { skip_if_absent(backend()); }
  static const Backend& backend() { return GetParam(); }
};

// One test for each row of a table on each back end. A row has a `name`.
template <class Row>
class TableTest : public testing::TestWithParam<std::tuple<Row, Backend>> {
 protected:
  void SetUp() override { skip_if_absent(backend()); }
  const Row& row() const { return std::get<0>(this->GetParam()); }
  const Backend& backend() const { return std::get<1>(this->GetParam()); }
};

// Names the instances of both kinds of test, and those of a table without back ends.
struct ByName {
  template <class Parameter>
  std::string operator()(const testing::TestParamInfo<Parameter>& info) const {
    std::string name = of(info.param);
    std::ranges::replace(name, '-', '_');
    return name;
  }

 private:
  static std::string of(const Backend& backend) { return backend.name(); }
  template <class Row>
  static std::string of(const Row& row) {
    return row.name;
  }
  template <class Row>
  static std::string of(const std::tuple<Row, Backend>& both) {
    return std::get<0>(both).name + "_" + std::get<1>(both).name();
  }
};

}  // namespace lockstep::test

// What the operations compute, against values that were worked out on paper or by plain loops.
#include <cmath>
#include <numeric>

#include "tests/support/checks.hpp"
#include "tests/support/probe.hpp"

namespace lockstep::test {
namespace {

using Floats = std::vector<float>;

class Operations : public BackendTest {
 protected:
  // A probe needs a parameter, so the result meets one that cannot change it.
  static Floats values_of(const std::function<Value(Probe&)>& trace) {
    const auto with_parameter = [&](Probe& probe) {
      const Value x = cast(trace(probe), DType::f32);
      return x + weigh(constant_like(x, 0), probe.input({1}));
    };
    return Probe(backend(), with_parameter).run().output;
  }

  // 0, 1, 2 and so on.
  static Value counting(Probe& probe, const Shape& shape, DType type = DType::f32) {
    Floats values(element_count(shape));
    std::iota(values.begin(), values.end(), 0);
    return probe.constant({type, shape}, values);
  }
};

TEST_P(Operations, MoveElementsAlongAnyAxis) {
  for (const DType type : {DType::f32, DType::bf16, DType::i32}) {
    const auto moved = [&](const std::function<Value(Value)>& move) {
      return values_of([&](Probe& probe) { return move(counting(probe, {2, 3, 2}, type)); });
    };
    EXPECT_EQ(moved([](Value x) { return permute(x, {2, 1, 0}); }), (Floats{0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11}));
    EXPECT_EQ(moved([](Value x) {
                return reshape(transpose(x), {4, 3});
              }),
              (Floats{0, 2, 4, 1, 3, 5, 6, 8, 10, 7, 9, 11}));
    EXPECT_EQ(moved([](Value x) { return slice(x, 1, 0, 3, 2); }), (Floats{0, 1, 4, 5, 6, 7, 10, 11}));
    EXPECT_EQ(moved([](Value x) { return pad(slice(x, 1, 2, 3), 1, 1, 0); }), (Floats{0, 0, 4, 5, 0, 0, 10, 11}));
    EXPECT_EQ(moved([](Value x) {
                return concatenate({slice(x, 0, 1, 2), slice(x, 0, 0, 1)}, 2);
              }),
              (Floats{6, 7, 0, 1, 8, 9, 2, 3, 10, 11, 4, 5}));
    EXPECT_EQ(moved([](Value x) {
                return broadcast_to(slice(slice(x, 1, 1, 2), 2, 0, 1), {2, 2, 2});
              }),
              (Floats{2, 2, 2, 2, 8, 8, 8, 8}));
  }
}

TEST_P(Operations, ReduceAlongAnyAxes) {
  const auto reduced = [](Value (*reduce)(Value, const Axes&, bool), const Axes& axes) {
    return values_of([&](Probe& probe) { return reduce(counting(probe, {2, 3, 2}), axes, false); });
  };
  EXPECT_EQ(reduced(sum, {0}), (Floats{6, 8, 10, 12, 14, 16}));
  EXPECT_EQ(reduced(sum, {0, 2}), (Floats{14, 22, 30}));
  EXPECT_EQ(reduced(sum, {0, 1, 2}), Floats{66});
  EXPECT_EQ(reduced(mean, {-1}), (Floats{0.5, 2.5, 4.5, 6.5, 8.5, 10.5}));
  EXPECT_EQ(reduced(max, {1}), (Floats{4, 5, 10, 11}));
  EXPECT_EQ(reduced(min, {0, 2}), (Floats{0, 2, 4}));
}

TEST_P(Operations, BroadcastAsNumPyDoes) {
  const Floats got = values_of([](Probe& probe) {
    return counting(probe, {2, 1, 3, 1}) * 100 + counting(probe, {4, 1, 5});
  });
  ASSERT_EQ(got.size(), 120U);
  for (int i = 0; i < 120; ++i) EXPECT_EQ(got[i], (i / 60 * 3 + i / 5 % 3) * 100 + i / 15 % 4 * 5 + i % 5) << i;
}

TEST_P(Operations, MultiplyBatchesOfMatrices) {
  const Floats got = values_of([](Probe& probe) {
    return matmul(counting(probe, {2, 1, 2, 2}), transpose(counting(probe, {2, 3, 2})));
  });
  ASSERT_EQ(got.size(), 24U);
  for (int i = 0; i < 24; ++i) {
    const int left = i / 12 * 4 + i / 3 % 2 * 2, right = i / 6 % 2 * 6 + i % 3 * 2;
    EXPECT_EQ(got[i], left * right + (left + 1) * (right + 1)) << i;
  }
}

// More than cuBLASLt takes in one call.
TEST_P(Operations, MultiplyManyMatrices) {
  constexpr int kCount = 66'000;
  Floats rows, squares;
  for (int i = 0; i < kCount; ++i) {
    for (const int period : {7, 11}) rows.push_back(static_cast<float>(i % period));
    squares.push_back(static_cast<float>(i % 7 * (i % 7) + i % 11 * (i % 11)));
  }
  const Floats got = values_of([&](Probe& probe) {
    const Value x = probe.constant({DType::f32, {kCount, 1, 2}}, rows);
    return matmul(x, transpose(x));
  });
  EXPECT_TRUE(is_close(got, squares, 0));
}

// Such a product leaves its rows' padding as it finds it, and tensors this large reuse memory.
TEST_P(Operations, AProductOfOddWidthGivesALayerNormNothingFromItsPadding) {
  const auto trace = [](Probe& probe) {
    const Value x = probe.input({2, 200, 100});
    const Value wide = softmax(probe.input({2, 200, 208}));
    const Value mixed = matmul(slice(wide, 2, 0, 200), x);
    return probe.apply(nn::layer_norm(), Flow{linear(mixed, probe.input({100, 100})) + x});
  };
  const Reading want = Probe(backend(), trace, {.fused = false}).run();
  Probe probe(backend(), trace);
  probe.run();
  EXPECT_TRUE(is_close(probe.run().output, want.output, backend().tolerance(1e-5, 1e-2)));
}

TEST_P(Operations, FunctionsMatchTheStandardLibrary) {
  const Floats points{0.25F, 1, 2.5F, 7};
  const auto check = [&](Value (*function)(Value), double (*reference)(double)) {
    const Floats got = values_of([&](Probe& probe) { return function(probe.constant({DType::f32, {1, 4}}, points)); });
    for (size_t i = 0; i < points.size(); ++i) EXPECT_NEAR(got[i], reference(points[i]), 2e-6 * std::abs(got[i]));
  };
  check(sqrt, [](double x) { return std::sqrt(x); });
  check(rsqrt, [](double x) { return 1 / std::sqrt(x); });
  check(sin, [](double x) { return std::sin(x); });
  check(cos, [](double x) { return std::cos(x); });
  check(erf, [](double x) { return std::erf(x); });
  check([](Value x) { return power(abs(-x), 1.5F); }, [](double x) { return std::pow(x, 1.5); });
}

TEST_P(Operations, ComposedActivationsMatchTheirDefinitions) {
  const Floats points{-5, -0.5F, 0, 2, 100};
  const auto check = [&](const char* name, double (*reference)(double)) {
    const Floats got = values_of([&](Probe& probe) {
      return probe.apply(nn::activation(name), Flow{probe.constant({DType::f32, {1, 5}}, points)});
    });
    for (size_t i = 0; i < points.size(); ++i) EXPECT_NEAR(got[i], reference(points[i]), 1e-6) << name;
  };
  check("elu", [](double x) { return x > 0 ? x : std::expm1(x); });
  check("softplus", [](double x) { return std::log1p(std::exp(x)); });
  check("mish", [](double x) { return x * std::tanh(std::log1p(std::exp(x))); });
}

// 2^30 + 1 is no float32.
TEST_P(Operations, IntegersStayExact) {
  constexpr int kLarge = (1 << 30) + 1;
  const auto exact = [](const std::function<Value(Value)>& function) {
    return values_of([&](Probe& probe) { return function(counting(probe, {2, 2}, DType::i32) + kLarge); });
  };
  EXPECT_EQ(exact([](Value x) { return x - kLarge; }), (Floats{0, 1, 2, 3}));
  EXPECT_EQ(exact([](Value x) { return reshape(transpose(x), {1, 4}) - kLarge; }), (Floats{0, 2, 1, 3}));
  EXPECT_EQ(exact([](Value x) { return remainder(-x, constant_like(x, 4)); }), (Floats{3, 2, 1, 0}));
  EXPECT_EQ(exact([](Value x) { return floor_divide(-x, constant_like(x, 2)) + (1 << 29); }), (Floats{-1, -1, -2, -2}));
  EXPECT_EQ(exact([](Value x) { return equal(x, constant_like(x, kLarge + 1)); }), (Floats{0, 1, 0, 0}));
  EXPECT_EQ(exact([](Value x) { return where(less(x, constant_like(x, kLarge + 2)), x, x + 5) - kLarge; }),
            (Floats{0, 1, 7, 8}));
  EXPECT_EQ(exact([](Value x) { return maximum(x, arange(x.graph(), 2) * 2 + kLarge) - kLarge; }),
            (Floats{0, 2, 2, 3}));
  EXPECT_EQ(exact([](Value x) { return cast((x - kLarge) * -0.75F, DType::i32) * 2.0F; }), (Floats{0, 0, -2, -4}));
  EXPECT_EQ(exact([](Value x) { return (x - kLarge) * 0.5F; }), (Floats{0, 0.5, 1, 1.5}));
}

TEST_P(Operations, ACastToIntegersDropsTheFractionWithinAFusedChain) {
  const auto doubled = [](const std::function<Value(Probe&)>& floats) {
    return values_of([&](Probe& probe) { return cast(floats(probe), DType::i32) * 2.0F; });
  };
  EXPECT_EQ(doubled([](Probe& probe) { return probe.constant({DType::f32, {2}}, {1.5, -2.5}); }), (Floats{2, -4}));
  EXPECT_EQ(doubled([](Probe& probe) { return counting(probe, {4}, DType::i32) * 0.75F; }), (Floats{0, 0, 2, 4}));
  EXPECT_EQ(doubled([](Probe& probe) { return constant_like(counting(probe, {2}), 1.5); }), (Floats{2, 2}));
}

TEST_P(Operations, ASoftmaxOfIntegersGivesFloats) {
  EXPECT_NEAR(values_of([](Probe& probe) { return softmax(counting(probe, {2}, DType::i32)); })[1], 0.731059, 1e-5);
  EXPECT_NEAR(values_of([](Probe& probe) { return log_softmax(counting(probe, {2}, DType::i32)); })[1], -0.313262,
              1e-5);
}

TEST_P(Operations, LinearTakesOneVectorToOneNumber) {
  EXPECT_EQ(values_of([](Probe& probe) { return linear(counting(probe, {3}), counting(probe, {1, 3})); }), Floats{5});
}

TEST_P(Operations, NanReachesOnlyWhatChoosesIt) {
  const auto nans_of = [](const std::function<Value(Value)>& function) {
    Floats values = values_of([&](Probe& probe) {
      return function(probe.constant({DType::f32, {2, 2}}, {1, NAN, 3, 4}));
    });
    for (float& value : values) value = std::isnan(value) ? -1 : value;
    return values;
  };
  EXPECT_EQ(nans_of([](Value x) { return where(equal(x, x), x, constant_like(x, 9)); }), (Floats{1, 9, 3, 4}));
  EXPECT_EQ(nans_of([](Value x) { return maximum(constant_like(x, 2), x); }), (Floats{2, -1, 3, 4}));
  EXPECT_EQ(nans_of([](Value x) { return max(x, {0}); }), (Floats{3, -1}));
  EXPECT_EQ(nans_of([](Value x) { return max(x, {1}); }), (Floats{-1, 4}));
}

TEST_P(Operations, OnlyAFilterHasAnotherOrderInFiles) {
  const auto seen_as = [](bool is_filter) {
    const Shape shape{1, 2, 2, 2};
    Probe probe(backend(), [&](Probe& inside) {
      const Initializer any = Initializer::uniform(1);
      return is_filter ? inside.scope().parameter("w", shape, shape, any) : inside.scope().parameter("w", shape, any);
    });
    return probe.run({{"w", {shape, {0, 1, 2, 3, 4, 5, 6, 7}}}}).output;
  };
  EXPECT_EQ(seen_as(false), (Floats{0, 1, 2, 3, 4, 5, 6, 7}));
  EXPECT_EQ(seen_as(true), (Floats{0, 4, 1, 5, 2, 6, 3, 7}));
}

TEST_P(Operations, NoGradientFlowsThroughStopGradient) {
  const auto gradient_of = [](const std::function<Value(Value)>& function) {
    return Probe(backend(), [&](Probe& probe) { return function(probe.input({3, 5})); }).run().gradients;
  };
  EXPECT_TRUE(is_close(gradient_of([](Value x) { return x + stop_gradient(x * 5); }),
                       gradient_of([](Value x) { return x + 1; }), 0));
}

TEST_P(Operations, TiesShareTheGradientOfAMaximum) {
  const auto gradient_of = [](const std::function<Value(Value)>& function) {
    return Probe(backend(), [&](Probe& probe) { return function(probe.input({3, 1})); }).run().gradients;
  };
  const double tolerance = backend().tolerance(1e-6, 2e-2);
  const NamedTensors whole = gradient_of([](Value x) { return x + 1; });
  EXPECT_TRUE(is_close(gradient_of([](Value x) {
                         return max(concatenate({x, x - 1, x}, 1), {1}, true);
                       }),
                       whole, tolerance));
  EXPECT_TRUE(is_close(gradient_of([](Value x) { return maximum(x, x); }), whole, tolerance));
}

INSTANTIATE_TEST_SUITE_P(Layers, Operations, every_backend(), ByName{});

TEST(ShapeRules, NameWhatDoesNotFit) {
  Graph graph({});
  const Value x = graph_input(graph, "x", {DType::f32, {2, 3, 4}});
  EXPECT_EQ(refusal_of([&] { return x + transpose(x); }), "shapes [2, 3, 4] and [2, 4, 3] do not broadcast");
  EXPECT_EQ(refusal_of([&] { return matmul(x, x); }), "matmul cannot multiply shapes [2, 3, 4] and [2, 3, 4]");
  EXPECT_EQ(refusal_of([&] { return sum(x, {3}); }), "shape [2, 3, 4] has no axis 3");
  EXPECT_EQ(refusal_of([&] { return permute(x, {0, 1, 1}); }), "[0, 1, 1] is no order of the axes of shape [2, 3, 4]");
  EXPECT_EQ(refusal_of([&] { return slice(x, 1, 2, 4); }),
            "cannot take from 2 up to 4, in steps of 1, along axis 1 of shape [2, 3, 4]");
  EXPECT_EQ(refusal_of([&] {
              return concatenate({x, transpose(x)}, 1);
            }),
            "cannot concatenate shapes [2, 3, 4] and [2, 4, 3] along axis 1");
  EXPECT_EQ(refusal_of([&] { return remainder(x, x); }), "remainder takes int32; cast first");
}

}  // namespace
}  // namespace lockstep::test

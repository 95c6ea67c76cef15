#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cmath>
#include <set>

#include "launch/job/job_file.hpp"
#include "layers/catalog/basic.hpp"
#include "layers/ops/elementwise.hpp"
#include "layers/ops/kinds.hpp"
#include "layers/ops/reshape.hpp"
#include "runtime/export/forms/forms.hpp"
#include "runtime/saved_model/graph_json.hpp"
#include "runtime/saved_model/saved_model.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/sample_job.hpp"

namespace lockstep::test {
namespace {

using Function = std::function<Value(Value)>;
using Steps = std::pair<int64_t, int64_t>;

constexpr GraphOptions kEvaluation{DType::f32, false};
constexpr int64_t kAny = StepAxis::kUnbounded;

Tracer tracer_of(const Function& function) {
  return [function](Graph& graph, const Sizes& sizes) {
    const Value x = graph_input(graph, "x", {DType::f32, {sizes.batch, sizes.steps[0], 4}});
    return std::vector{graph.in_layer("0 (own)", [&] { return function(x); })};
  };
}

// Those that the graph takes if it is recorded for 20.
Steps steps_of(const Function& function) {
  const SavedGraph saved = record_graph(kEvaluation, {{20, 20}}, tracer_of(function));
  return {saved.axes[0].least, saved.axes[0].most};
}

int64_t steps(Value x) { return x.shape()[1]; }

TEST(Export, EveryOperationOfEvaluationHasAFormOrADecomposition) {
  const OperationForms forms = operation_forms();
  std::set<std::string_view> others;
  for (const auto& [name, kind] : operation_kinds()) {
    if (kind.decompose == nullptr && !forms.contains(name)) others.insert(name);
  }
  // An input is given, and the other two occur only in training.
  EXPECT_EQ(others, (std::set<std::string_view>{"input", "activation_slope", "dropout_mask"}));
  for (const auto& entry : forms) EXPECT_TRUE(operation_kinds().contains(entry.first)) << entry.first;
}

TEST(SavedGraph, TakesTheStepsForWhichTracingGivesTheSameOperations) {
  EXPECT_EQ(steps_of([](Value x) { return mean(reshape(x, {x.shape()[0], steps(x) * 2, 2}), {1}); }), Steps(1, kAny));
  EXPECT_EQ(steps_of([](Value x) { return slice(x, 1, 6, steps(x)); }), Steps(7, kAny));
  EXPECT_EQ(steps_of([](Value x) { return slice(x, 1, 0, std::min<int64_t>(steps(x), 700)); }), Steps(1, 700));
  EXPECT_EQ(steps_of([](Value x) { return slice(x, 1, 0, std::min<int64_t>(steps(x), 9)); }), Steps(9, kAny));
  EXPECT_EQ(steps_of([](Value x) { return steps(x) == 1 ? x : exp(x); }), Steps(2, kAny));
  EXPECT_EQ(steps_of([](Value x) { return pad(x, 1, 0, 8 - steps(x) % 8); }), Steps(16, 23));
  EXPECT_EQ(steps_of([](Value x) { return x * (1 / static_cast<float>(steps(x))); }), Steps(20, 20));
  EXPECT_EQ(steps_of([](Value x) {
              return x + parameter(x.graph(), "p", {{steps(x), 4}}, {steps(x), 4}, {});
            }),
            Steps(20, 20));
}

TEST(SavedGraph, FreesEachAxisOfStepsUnlessASizeFollowsTheirProduct) {
  const auto ranges_with = [](const std::function<int64_t(int64_t, int64_t)>& size) {
    const SavedGraph saved = record_graph(kEvaluation, {{6, 6}, {9, 9, 1}}, [&](Graph& graph, const Sizes& sizes) {
      for (const int64_t count : sizes.steps) graph_input(graph, "x", {DType::f32, {sizes.batch, count, 4}});
      return std::vector{full(graph, {DType::f32, {sizes.batch, size(sizes.steps[0], sizes.steps[1])}}, 0)};
    });
    return std::vector{Steps(saved.axes[0].least, saved.axes[0].most), Steps(saved.axes[1].least, saved.axes[1].most)};
  };
  EXPECT_EQ(ranges_with([](int64_t a, int64_t b) { return a + 2 * std::min<int64_t>(b, 40); }),
            (std::vector{Steps(1, kAny), Steps(1, 40)}));
  EXPECT_EQ(ranges_with(std::multiplies{}), (std::vector{Steps(1, kAny), Steps(9, 9)}));
}

TEST(SavedGraph, ReadsTheOneAxisOfTheFirstVersion) {
  const SavedFunction saved = nlohmann::json::parse(R"({"obstacle": "", "graphs": [{
      "compute_type": "float32", "training": false, "least_steps": 2, "most_steps": 9, "outputs": [0],
      "operations": [{"name": "input", "layer": "", "operands": {}, "attributes": {
          "name": {"text": "input"}, "type": {"type": "float32"},
          "shape": {"shape": [[0, 1, 0, 0], [0, 0, 1, 0], 4]}}}]}]})");
  const auto refusal_at = [&](int64_t count) {
    Graph graph(kEvaluation);
    return refusal_of([&] { saved("it", {graph_input(graph, "x", {DType::f32, {3, count, 4}})}); });
  };
  EXPECT_EQ(refusal_at(7), "accepted");
  EXPECT_TRUE(contains(refusal_at(10), "at most 9 steps, not 10"));
}

TEST(SavedGraph, RefusesALayerThatChangesWithTheBatch) {
  const Function scaled = [](Value x) { return x * static_cast<float>(x.shape()[0]); };
  const Function capped = [](Value x) { return slice(x, 0, 0, std::min<int64_t>(x.shape()[0], 32)); };
  for (const Function& function : {scaled, capped})
    EXPECT_TRUE(contains(refusal_of([&] { steps_of(function); }), "layer 0 (own) changes with the size of the batch"));
}

TEST(SavedGraph, KeepsEveryFloatThroughJson) {
  const std::vector numbers{0.1F, -INFINITY, NAN, 1e-42F, -0.0F, 16777215.0F};
  SavedFunction saved;
  saved.record(kEvaluation, {{5, 5}}, tracer_of([&](Value x) {
                 for (const float number : numbers) x = x + number;
                 return x;
               }));
  Graph graph(kEvaluation);
  nlohmann::json::parse(nlohmann::json(saved).dump())
      .get<SavedFunction>()("it", {graph_input(graph, "x", {DType::f32, {11, 70, 4}})});
  std::vector<float> found;
  for (const Operation& op : graph.operations()) {
    if (op.is("full")) found.push_back(op.get<float>("value"));
  }
  EXPECT_EQ(bytes_of(found), bytes_of(numbers));
  EXPECT_EQ(graph.operations().back().result().shape(), (Shape{11, 70, 4}));
}

TEST(SavedGraph, RefusesOperationsThatDoNotFit) {
  SavedFunction saved;
  saved.record(kEvaluation, {{5, 5}}, tracer_of([](Value x) { return exp(x); }));
  const auto refusal_with = [&](const char* key, const nlohmann::json& value) {
    nlohmann::json json = saved;
    json["graphs"][0]["operations"][1][key] = value;
    Graph graph(kEvaluation);
    return refusal_of([&] { json.get<SavedFunction>()("it", {graph_input(graph, "x", {DType::f32, {2, 5, 4}})}); });
  };
  EXPECT_EQ(refusal_with("name", "log"), "accepted");
  EXPECT_TRUE(contains(refusal_with("name", "tangent"), "no operation named 'tangent'"));
  EXPECT_TRUE(contains(refusal_with("operands", {{"x", 1}}), "reads value 1 before it has one"));
  EXPECT_TRUE(contains(refusal_with("operands", {{"x", 0}, {"base", 0}}), "an operand that this version lacks"));
}

TEST(SavedModel, RefusesADamagedOrNewerFileAndTraining) {
  const Scratch scratch;
  update_saved_model({.train = {.input = array_in_memory({1, 3}, {1, 2, 3})},
                      .model = nn::sequential({nn::dense({.units = 2})}),
                      .loss = nn::mse()},
                     scratch / "lockstep_model.json");
  const std::string text = scratch.read("lockstep_model.json");
  const auto read = [&](const std::string& content) {
    return read_saved_model(scratch.write("lockstep_model.json", content));
  };
  const auto replaced = [&](const std::string& part, const std::string& other) {
    return std::string(text).replace(text.find(part), part.size(), other);
  };
  for (const std::string& damaged : {std::string(), std::string("[]"), std::string(100'000, '['),
                                     text.substr(0, text.size() / 2), replaced("[2,3]", "[3,2]")}) {
    const std::string refusal = refusal_of([&] { read(damaged); });
    EXPECT_TRUE(contains(refusal, "lockstep_model.json: it is damaged"));
  }
  EXPECT_TRUE(contains(refusal_of([&] { read(replaced("model\":2", "model\":3")); }), "a later version"));

  Graph graph({DType::f32, true});
  ModelTrace trace{graph};
  const Flow input{graph_input(graph, "x", {DType::f32, {5, 3}})};
  EXPECT_TRUE(contains(refusal_of([&] { read(text).job.model.forward(Scope(trace), input); }), "evaluation alone"));
}

TEST(SavedModel, IsKeptUnlessTheJobFileDescribesTheModelAndTheLoss) {
  const SampleJob sample;
  const auto is_kept = [&](const std::function<void(Job&)>& change) {
    Job job = read_job(sample / "job.yaml");
    change(job);
    update_saved_model(job, sample / "lockstep_model.json");
    return std::filesystem::exists(sample / "lockstep_model.json");
  };
  EXPECT_TRUE(is_kept([](Job& job) { job.model = nn::sequential({job.model, nn::relu()}); }));
  EXPECT_TRUE(is_kept([](Job& job) { job.loss = nn::softmax_cross_entropy(Normalize::count, 0.1F); }));
  EXPECT_FALSE(is_kept([](Job& job) { job.settings.epochs = 3; }));
}

}  // namespace
}  // namespace lockstep::test

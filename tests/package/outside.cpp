// Trains with a layer and a data source of its own, and prints the accuracy and the loss.
#include <lockstep/lockstep.hpp>

#include <cmath>

using namespace lockstep;

namespace {

constexpr int kExamples = 1001;

// Points far from the origin, or whether each lies in the first or third quadrant about their centre.
class Points : public Column {
 public:
  explicit Points(bool labels) : Column({"points", {kExamples, labels ? 1 : 2}}) {}

  void read(int64_t first, int64_t count, void* out) const override {
    auto* next = static_cast<float*>(out);
    for (int64_t i = first; i < first + count; ++i) {
      const float x = std::sin(1.3F * static_cast<float>(i));
      const float y = std::sin(2.9F * static_cast<float>(i) + 1);
      if (example_elements() == 1) {
        *next++ = x * y > 0 ? 1 : 0;
      } else {
        *next++ = 100 + x;
        *next++ = 100 + y;
      }
    }
  }
};

Layer square() {
  return {"square", [](const Scope&, const Flow& flow) { return flow.with(flow.values * flow.values); }};
}

}  // namespace

int main(int /*count*/, char** words) {
  return run_ranks([&](const World& world) {
    const std::filesystem::path run = words[1];
    Job job{.train = {.input = std::make_shared<Points>(false), .target = std::make_shared<Points>(true)},
            .model = nn::sequential({nn::dense({.units = 8}), square(), nn::dense({.units = 1})}),
            .loss = nn::sigmoid_cross_entropy(),
            .optimizer = {.lr = 0.2F},
            .settings = {.batch = 50, .epochs = 10}};
    prepare_data(job, {.valid_share = 0.2, .standardize = true});
    const Rank rank(world, DeviceChoice::cpu);
    train(rank, job, run);

    job.settings.init_file = run / "model.safetensors";
    const Metrics metrics = evaluate(rank, job, job.valid);
    if (world.is_root()) fmt::print("result {} {}\n", metrics.accuracy.value_or(0), metrics.loss);

    export_onnx(world, job, {2}, run / "model.onnx");
    ExportOptions options;
    options.forms["square"] = [](const OnnxScope& scope, const Layer&, const OnnxFlow& flow) {
      return flow.with(scope.graph("Pow", {flow.values, scope.graph.scalar(2)}));
    };
    export_onnx(world, job, {2}, run / "own_form.onnx", options);
  });
}

// Trains one of own_models.cpp into ./run, and applies it in this process, for tests/outside/test_own_layers.py.
//
//   own_layers MODEL TRAINING_SET SET...     writes fp32.npy, bf16.npy and more into the folder of each SET
//   own_layers                               lists all kinds of operation
//
// A set is a folder with input.npy, target.npy and perhaps length.npy, or with a file or folder named `data`.
// That of the model `tagger` has a .npy file for each of its inputs and heads.
#include "kernels/system/files.hpp"
#include "layers/ops/kinds.hpp"
#include "tests/export/own_models.hpp"

using namespace lockstep;

namespace {

namespace fs = std::filesystem;

constexpr int kBatch = 8;

DataSet open_set(const World& world, const std::string& model, const fs::path& folder, Job& job) {
  if (model == "tagger") {
    const auto array = [&](const std::string& name) { return open_array(folder / (name + ".npy")); };
    return {.inputs = {{"tracks", array("tracks"), array("tracks_length")},
                       {"jet", array("jet")},
                       {"words", array("words"), array("words_length")}},
            .targets = {{"origin", array("origin")}, {"mass", array("mass")}}};
  }
  if (fs::exists(folder / "input.npy")) {
    return {.input = open_array(folder / "input.npy"),
            .target = open_targets(folder / "target.npy"),
            .length = fs::exists(folder / "length.npy") ? open_array(folder / "length.npy") : nullptr};
  }
  if (model.starts_with("text")) {
    const std::string text = read_text(folder / "data");
    if (!job.vocabulary) job.vocabulary = std::make_shared<Vocabulary>(Vocabulary::of_words(text));
    return Corpus("text", job.vocabulary->encode(text, "text"), 4).windows(model == "text" ? kBatch : 1);
  }
  const bool is_table = model == "table";
  const ReadOptions options = is_table ? ReadOptions{.missing = {Missing::Action::fill, 90}}
                                       : ReadOptions{.images = {.size = {4, 4}, .resize = {8}}};
  DataSet set;
  with_reader(world, options, job.schema, [&](DataReader& reader) {
    set = reader.read({{.files = {folder / "data"}, .target = {is_table ? Names{"label"} : Names{}}}});
    job.schema = reader.schema();
  });
  return set;
}

Job own_job(const World& world, const std::string& model, const fs::path& training_set) {
  Job job{.optimizer = {.lr = 0.01F}, .settings = {.batch = kBatch, .steps = 2, .precision = Precision::fp32}};
  job.train = open_set(world, model, training_set, job);
  test::choose_model(model, job);
  prepare_data(job, {.standardize = !job.model.takes_tokens()});
  return job;
}

// From ./job.yaml, which may name a layer that the commands do not know.
Job job_with_own_names(const World& world) {
  layer_registry()["sine"] = [](Options&) -> Layer {
    return {"sine", [](const Scope&, const Flow& flow) { return flow.with(sin(flow.values)); }};
  };
  return read_job(world, "job.yaml", {});
}

// Leaves an unfinished run, whose batches the program gave.
void take_one_step(const Rank& rank, Job job) {
  const DataSet batch = std::exchange(job.train, {});
  Trainer trainer(rank, job, {batch.input->example_shape(), batch.target->example_shape()}, {.folder = "run"});
  trainer.step(batch);
  trainer.save();
}

// The same with named inputs and heads, in micro-batches.
void take_named_steps(const Rank& rank, Job job) {
  const DataSet batch = std::exchange(job.train, {});
  BatchShape shape;
  for (const NamedInput& input : batch.inputs)
    shape.inputs.push_back({input.name, input.values->example_shape(), input.length != nullptr});
  for (const NamedTarget& target : batch.targets)
    shape.targets.push_back({target.name, target.values->example_shape()});
  job.settings.micro_batch = 2;
  Trainer trainer(rank, job, shape, {.folder = "run"});
  while (!trainer.is_over()) trainer.step(batch);
  trainer.finish();
}

void apply(const Rank& rank, Job job, const DataSet& set, const fs::path& folder) {
  const DataSet inputs = set.without_targets();
  write_file(folder / "loss.txt", fmt::format("{}", evaluate(rank, job, set).loss));
  if (job.heads.size() > 1) return predict(rank, job, inputs, folder / "fp32.npz");
  predict(rank, job, inputs, folder / "fp32.npy");
  if (job.loss.probabilities) predict(rank, job, inputs, folder / "probabilities.npy", true);
  if (job.vocabulary) write_file(folder / "generated.txt", generate(rank, job, 4, {"to be", 12}));
  job.settings.precision = Precision::bf16;
  predict(rank, job, inputs, folder / "bf16.npy");
}

void export_by_own_form(const World& world, const Job& job) {
  ExportOptions options;
  try {
    export_onnx(world, job, job.train.input->example_shape(), "own.onnx", options);
  } catch (const SharedError& refusal) {
    fmt::print("{}\n", refusal.what());
  }
  options.forms["opaque"] = [](const OnnxScope& scope, const Layer&, const OnnxFlow& flow) {
    const std::string scaled = scope.graph("Mul", {flow.values, scope.parameter("gain")});
    return flow.with(scope.graph("Sum", {scaled, scaled}));
  };
  export_onnx(world, job, job.train.input->example_shape(), "own.onnx", options);
}

}  // namespace

int main(int count, char** words) {
  if (count < 3) {
    for (const auto& entry : operation_kinds()) fmt::print("{}\n", entry.first);
    return 0;
  }
  return run_ranks([&](const World& world) {
    const std::string model = words[1];
    Job job = model == "registered" ? job_with_own_names(world) : own_job(world, model, words[2]);
    const Rank rank(world, DeviceChoice::cpu);
    if (model == "stepped") {
      take_one_step(rank, job);
    } else if (model == "tagger") {
      take_named_steps(rank, job);
    } else {
      train(rank, job, "run");
    }

    job.settings.init_file = "run";
    for (int i = 3; i < count; ++i) {
      const DataSet set = open_set(world, model, words[i], job);
      apply(rank, job, set, words[i]);
    }
    if (model == "opaque") export_by_own_form(world, job);
  });
}

// Bad input gets one clear message and exit code 2, and nothing is written.
#include <sys/file.h>

#include "kernels/system/files.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/process.hpp"
#include "tests/support/sample_job.hpp"

namespace lockstep::test {
namespace {

using Spoil = std::function<void(const SampleJob&)>;
using Words = std::vector<std::string>;

const Words kTrain = {"train", "job.yaml", "--out", "run"};

struct Fault {
  std::string name;
  Spoil spoil;
  Words message;
  Words command = kTrain;
  int ranks = 1;
};

Spoil edit(const std::string& before, const std::string& after) {
  return [=](const SampleJob& folder) { folder.edit(before, after); };
}

Spoil zeros(const std::string& file, const Shape& shape) {
  return [=](const SampleJob& folder) { folder.write_array(file, shape, std::vector<float>(element_count(shape))); };
}

// In the last example, which under mpirun only the last rank checks.
Spoil last_label(float value) {
  return [=](const SampleJob& folder) {
    std::vector<float> labels = SampleJob::labels();
    labels.back() = value;
    folder.write_array("y.npy", {SampleJob::kExamples}, labels);
  };
}

Spoil input_at_7_2(float value) {
  return [=](const SampleJob& folder) {
    std::vector<float> inputs = SampleJob::inputs();
    inputs[7 * SampleJob::kFeatures + 2] = value;
    folder.write_array("x.npy", {SampleJob::kExamples, SampleJob::kFeatures}, inputs);
  };
}

Spoil after_training(const Spoil& spoil) {
  return [=](const SampleJob& folder) {
    ASSERT_TRUE(succeeded(run_lockstep(folder, kTrain)));
    spoil(folder);
  };
}

void nothing(const SampleJob& /*folder*/) {}
void truncate_input(const SampleJob& folder) { std::filesystem::resize_file(folder / "x.npy", 200); }
void fill_run_folder(const SampleJob& folder) { folder.write("run/metrics.jsonl", "someone's results"); }

void misshapen_init(const SampleJob& folder) {
  write_safetensors(folder / "init.safetensors", {{"0.weight", {{1, 2}, {0, 0}}}});
  folder.edit("batch: 8", "init: init.safetensors, batch: 8");
}

Words predict_words(const std::string& input, const std::string& output) {
  return {"predict", "run", "--input", input, "--output", output};
}

std::vector<Fault> faults() {
  return {
      {"unknown_key", edit("batch: 8", "batch: 8, shufle: no"), {"job.yaml, line 10", "shufle", "mean 'shuffle'?"}},
      {"unknown_key_on_three_ranks", edit("units: 8", "unit: 8"), {"line 5", "mean 'units'?"}, kTrain, 3},
      {"unknown_layer", edit("relu", "rleu"), {"line 6", "'rleu'", "mean 'relu'?"}},
      {"residual_of_two_shapes",
       edit("relu", "residual: {body: [dense: {units: 5}]}"),
       {"layer 1 (residual)", "[5]", "[8]"}},
      {"endless_nesting", edit("- relu", "- &a {residual: {body: [*a]}}"), {"job.yaml", "past the limit"}},
      {"too_many_layers",
       edit("relu", "repeat: {times: 999, body: [repeat: {times: 999, body: [relu]}]}"),
       {"limit of 20000 layers"}},
      {"unknown_key_in_set", nothing, {"train.sed", "mean 'seed'?"}, {"check", "job.yaml", "--set", "train.sed=1"}},
      {"unknown_command", nothing, {"'trian'", "mean 'train'?"}, {"trian", "job.yaml"}},
      {"missing_option", nothing, {"--out"}, {"train", "job.yaml"}},
      {"missing_key", edit("loss: softmax_cross_entropy\n", ""), {"'loss' is missing"}},
      {"repeated_key", edit("batch: 8", "batch: 8, batch: 9"), {"line 10", "given twice"}},
      {"bad_number", edit("batch: 8", "batch: -8"), {"line 10", "train.batch", "'-8'"}},
      {"epochs_and_steps", edit("epochs: 2", "epochs: 2, steps: 2"), {"either epochs or steps"}},
      {"broken_yaml", edit("{units: 8}", "{units: 8"), {"job.yaml, line", "not valid YAML"}},
      {"missing_file", edit("x.npy", "absent.npy"), {"cannot read", "absent.npy"}},
      {"wrong_target_shape", zeros("y.npy", {20, 2}), {"y.npy", "shape [2]", "shape [3]"}},
      {"wrong_input_shape", zeros("x.npy", {20, 1, 2, 2}), {"layer 0 (dense)", "[1, 2, 2]", "flatten"}},
      {"wrong_init_shape", misshapen_init, {"init.safetensors", "0.weight", "[1, 2]", "[8, 4]"}},
      {"label_too_large", last_label(3), {"y.npy", "[19] is 3", "from 0 to 2"}},
      {"label_negative", last_label(-1), {"y.npy", "[19] is -1"}},
      {"label_fractional", last_label(0.5F), {"y.npy", "[19] is 0.5"}},
      {"label_seen_by_one_rank", last_label(3), {"y.npy", "[19] is 3"}, kTrain, 3},
      {"nan", input_at_7_2(NAN), {"x.npy", "[7, 2] is NaN"}},
      {"infinity_in_check", input_at_7_2(INFINITY), {"x.npy", "[7, 2] is inf"}, {"check", "job.yaml"}},
      {"truncated_file", truncate_input, {"x.npy", "truncated"}},
      {"different_lengths", zeros("y.npy", {19}), {"x.npy has 20", "y.npy has 19"}},
      {"foreign_folder", fill_run_folder, {"run is not empty"}},
      {"run_of_another_job", after_training(edit("relu", "tanh")), {"different job"}},
      {"run_of_another_job_on_two_ranks", after_training(edit("relu", "tanh")), {"different job"}, kTrain, 2},
      {"predict_without_a_run", nothing, {"not the folder of a run"}, predict_words("x.npy", "out.npy")},
      {"predict_wrong_shape",
       after_training(zeros("wide.npy", {2, 5})),
       {"wide.npy", "[5]", "[4]"},
       predict_words("wide.npy", "out.npy")},
      {"predict_over_its_input", after_training(nothing), {"overwrite"}, predict_words("x.npy", "x.npy")},
      {"predict_unknown_format", after_training(nothing), {".npy, .npz or .csv"}, predict_words("x.npy", "out.txt")},
  };
}

void expect_refusal(const SampleJob& folder, const Words& command, const Words& message, const Launch& launch = {}) {
  const auto before = folder.contents();
  const Outcome outcome = run_lockstep(folder, command, launch);
  EXPECT_TRUE(failed_once(outcome, kBadInput, message));
  EXPECT_TRUE(launch.ranks > 1 || occurrences(outcome.err, "\n") == 1) << outcome.err;  // mpirun adds its own lines
  EXPECT_EQ(outcome.out, "");
  EXPECT_TRUE(folder.contents() == before) << "something was written";
}

using BadInput = testing::TestWithParam<Fault>;

TEST_P(BadInput, IsRefused) {
  const SampleJob folder;
  GetParam().spoil(folder);
  expect_refusal(folder, GetParam().command, GetParam().message, {.ranks = GetParam().ranks});
}

INSTANTIATE_TEST_SUITE_P(Launch, BadInput, testing::ValuesIn(faults()), ByName{});

TEST(BadRunFolder, OneThatAnotherJobHoldsIsRefused) {
  const SampleJob folder;
  std::filesystem::create_directory(folder / "run");
  const File held(std::fopen((folder / "run/lockstep.lock").c_str(), "we"));
  ASSERT_EQ(flock(fileno(held.get()), LOCK_EX), 0);
  expect_refusal(folder, kTrain, {"another job is writing to run"});
}

TEST(BadDevice, AGpuThatIsNotThereIsRefused) {
  const SampleJob folder;
  EXPECT_TRUE(failed_once(run_program(folder, {"lockstep", "check", "job.yaml", "--device", "cuda"}), kBadInput,
                          {"no GPU was found"}));
}

using TooLittleMemory = BackendTest;

TEST_P(TooLittleMemory, IsRefusedBeforeAnythingIsAllocated) {
  const SampleJob folder;
  // The backward pass keeps 300 activations of 7.3 GiB each.
  std::string layers;
  for (int i = 0; i < 300; ++i) layers += "tanh\n  - ";
  folder.edit("relu", layers + "relu");
  folder.edit("units: 8", "units: 65536");
  folder.edit("batch: 8", "precision: fp32, batch: 30000");
  zeros("x.npy", {30000, 4})(folder);
  zeros("y.npy", {30000})(folder);
  expect_refusal(folder, kTrain,
                 {backend().is_gpu() ? "too little GPU memory" : "too little host memory", "micro_batch"},
                 {.backend = backend()});
}

INSTANTIATE_TEST_SUITE_P(Launch, TooLittleMemory, every_device(), ByName{});

}  // namespace
}  // namespace lockstep::test

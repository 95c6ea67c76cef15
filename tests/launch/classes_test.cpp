// Folders of images and the names of classes, from `init` to `export`.
#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include "runtime/formats/words/names.hpp"
#include "tests/support/checks.hpp"
#include "tests/support/image_folder.hpp"
#include "tests/support/process.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

namespace fs = std::filesystem;
using Words = std::vector<std::string>;

class Classes : public testing::Test {
 protected:
  void write_job(const std::string& file, const std::string& data, int outputs = 3) const {
    folder_.write(file,
                  fmt::format("data: {{{}}}\nmodel: [flatten, dense: {{units: {}}}]\nloss: softmax_cross_entropy\n"
                              "optimizer: {{sgd: {{lr: 0.01}}}}\ntrain: {{batch: 4, epochs: 1}}\n",
                              data, outputs));
  }
  std::string run(const Words& words) const {
    const Outcome outcome = run_lockstep(folder_, words);
    EXPECT_TRUE(succeeded(outcome));
    return outcome.out;
  }
  testing::AssertionResult refuses(const Words& words, const Words& parts) const {
    return failed_once(run_lockstep(folder_, words), kBadInput, parts);
  }
  void train_on_pets() const {
    write_images(folder_, "pets", {"cat", "dog", "eel"});
    write_job("job.yaml", "train: {folder: pets}");
    run(train_);
  }
  // Only the weights of that run, beside a job with these keys in `data`.
  void publish(const std::string& keys = "") const {
    fs::create_directory(folder_ / "published");
    fs::copy(folder_ / "run/model.safetensors", folder_ / "published", fs::copy_options::skip_existing);
    write_job("published/job.yaml", "train: {folder: gone}, images: {size: 8}, " + keys);
  }
  void expect_whole_run_works(const std::string& input) const {
    run(train_);
    EXPECT_TRUE(contains(run({"train", "job.yaml", "--out", "run", "--set", "train.epochs=31"}), "Resuming"));
    EXPECT_TRUE(contains(run({"eval", "run", "--input", input}), "confusion"));
    EXPECT_EQ(nlohmann::json::parse(run({"eval", "run", "--json"})).at("classes").size(), 3U);
    run({"predict", "run", "--input", input, "--output", "out.csv"});
    run({"export", "run", "model.onnx"});
    for (const char* file : {"job.yaml", "run/job.yaml", "run/report.html"})
      EXPECT_EQ(as_utf8(folder_.read(file)), folder_.read(file)) << file;
  }

  Scratch folder_;
  Words train_{"train", "job.yaml", "--out", "run"};
};

TEST(Names, AreShownInUtf8AndCutBetweenCharacters) {
  const std::string start(59, 'a');
  EXPECT_EQ(shown(start + "é"), "'" + start + "...'");
  EXPECT_EQ(shown(start + "b\xb0"), "'" + start + "b...'");
  EXPECT_EQ(shown("caf\xe9 é \xed\xa0\x80"), R"('caf\xe9 é \xed\xa0\x80')");
}

TEST_F(Classes, FoldersMayHaveAnyBytesInTheirNames) {
  write_images(folder_, "d\xe9j\xe0, vu", {"caf\xe9", "caf\xe8, [noir]", std::string(59, 'a') + "é"}, 4);
  run({"init", "d\xe9j\xe0, vu"});
  expect_whole_run_works("d\xe9j\xe0, vu");
}

TEST_F(Classes, TablesMayHaveAnyBytesInTheirLabelsAndColumns) {
  const Words labels{"caf\xe9", "th\xe9: vert", std::string(59, 'a') + "é"};
  std::string table = "gr\xf6\xdf [m],x,r\xe9ponse\n";
  for (int row = 0; row < 30; ++row) table += fmt::format("{},{},{}\n", row, row % 7, labels[row % 3]);
  folder_.write("t.csv", table);
  run({"init", "t.csv"});
  expect_whole_run_works("t.csv");
}

TEST_F(Classes, ALayersNameMustBeUtf8) {
  write_images(folder_, "pets", {"cat", "dog"});
  write_job("job.yaml", "train: {folder: pets}");
  EXPECT_TRUE(refuses({"train", "job.yaml", "--out", "run", "--set", "model.1.dense.name=t\xeate"}, {"not UTF-8"}));
}

TEST_F(Classes, ResumingComparesThemAll) {
  Words names;
  for (int i = 10; i < 40; ++i) names.push_back(fmt::format("c{}", i));
  const auto write_table = [&] { folder_.write("t.csv", fmt::format("x,y\n1,{}\n", fmt::join(names, "\n1,"))); };
  write_table();
  write_job("job.yaml", "train: {file: t.csv, target: y}", 30);
  run(train_);
  names.back() = "d";
  write_table();
  EXPECT_TRUE(refuses(train_, {"different job", "data.classes"}));
}

// The files in named-classes/ hold no checksum of the classes. Never write them anew.
TEST_F(Classes, ARunThatOnlyListsThemStillOpensAndResumes) {
  fs::copy("tests/recovery/named-classes", folder_.path(), fs::copy_options::recursive);
  EXPECT_TRUE(contains(run({"eval", "run", "--input", "t.csv"}), "süß"));
  EXPECT_TRUE(contains(run({"train", "job.yaml", "--out", "run", "--set", "train.epochs=2"}), "Resuming"));
}

TEST_F(Classes, PublishedWeightsNeedThemAllOrTheirList) {
  train_on_pets();
  publish();
  EXPECT_EQ(run({"eval", "published", "--input", "pets", "--json"}), run({"eval", "run", "--input", "pets", "--json"}));
  fs::remove_all(folder_ / "pets/cat");
  EXPECT_TRUE(refuses({"eval", "published", "--input", "pets"}, {"'dog', 'eel'", "3 output", "data.classes"}));
  EXPECT_TRUE(refuses({"eval", "published", "--input", "pets/dog", "--label", "dgo"}, {"'dgo'", "data.classes"}));
  EXPECT_TRUE(contains(run({"eval", "published", "--input", "pets/dog", "--label", "1"}), "accuracy"));
  fs::create_directory(folder_ / "pets/cat");
  EXPECT_TRUE(refuses({"eval", "published", "--input", "pets"}, {"pets/cat has no", "data.classes"}));
  publish("classes: [cat, dog, eel]");
  EXPECT_EQ(run({"eval", "published", "--input", "pets", "--json"}), run({"eval", "run", "--input", "pets", "--json"}));
}

TEST_F(Classes, PublishedWeightsNeedTheirScalingSpelledOut) {
  train_on_pets();
  publish("standardize: true");
  EXPECT_TRUE(refuses({"eval", "published", "--input", "pets"}, {"data.standardize", "{mean: [...]"}));
}

TEST_F(Classes, AnEmptyFolderIsRefusedUnlessTheyAreKnown) {
  write_images(folder_, "pets", {"cat", "eel"});
  fs::create_directory(folder_ / "pets/dog");
  write_job("job.yaml", "train: {folder: pets}");
  EXPECT_TRUE(refuses(train_, {"pets/dog has no images", "data.classes"}));
  EXPECT_TRUE(contains(run({"check", "job.yaml", "--set", "data.classes=[cat, dog, eel]"}), "'cat', 'dog', 'eel'"));
  write_images(folder_, "more", {"dog"});
  EXPECT_TRUE(contains(run({"check", "job.yaml", "--set", "data.train.folder=[pets, more]"}), "'cat', 'dog', 'eel'"));
}

TEST_F(Classes, InitKnowsTheUsualNamesOfSets) {
  for (const auto& [root, train, other] :
       {std::array<std::string, 3>{"a, b", "Train", "Test"}, {"[c] {d}", "training", "Validation"}}) {
    for (const std::string& set : {train, other}) write_images(folder_, fs::path(root) / set, {"cat", "dog", "eel"});
    fs::remove(folder_ / "job.yaml");
    EXPECT_EQ(occurrences(run({"init", root}), other), other == "Test" ? 0 : 1);
    EXPECT_TRUE(contains(run({"check", "job.yaml"}), "'cat', 'dog', 'eel'"));
  }
  write_images(folder_, "flat", {"Train", "Test"});
  EXPECT_TRUE(refuses({"init", "flat", "--output", "flat.yaml"}, {"named as sets"}));
}

TEST_F(Classes, AModelOfPixelsTakesFloatsOnlyAsFractionsOrLevels) {
  train_on_pets();
  const Shape shape{2, 3, kImageSide, kImageSide};
  for (const auto& [file, value] : {std::pair{"unit.npy", 1.0F}, {"levels.npy", 255.0F}, {"other.npy", 2.5F}})
    folder_.write_array(file, shape, std::vector<float>(element_count(shape), value));
  EXPECT_EQ(run({"eval", "run", "--input", "levels.npy", "--label", "cat"}),
            run({"eval", "run", "--input", "unit.npy", "--label", "cat"}));
  EXPECT_TRUE(refuses({"predict", "run", "--input", "other.npy", "--output", "out.npy"}, {"other.npy", "uint8"}));
  EXPECT_TRUE(refuses({"eval", "run", "--input", "other.npy", "--label", "cat"}, {"other.npy", "2.5"}));
  run({"predict", "run", "--input", "other.npy", "--output", "out.npy", "--set", "data.check_pixels=false"});
}

TEST_F(Classes, AFileOfTargetsHasThemWhereTrainingDid) {
  train_on_pets();
  std::string wide = "file,y,z\n";
  std::string narrow = "name,kind\n";
  for (const char* kind : {"eel", "cat", "dog"}) {
    wide += fmt::format("{0}/1.png,{0},cat\n{0}/0.png,{0},cat\n", kind);
    narrow += fmt::format("{0}/1.png,{0}\n{0}/0.png,{0}\n", kind);
  }
  folder_.write("wide.csv", wide);
  folder_.write("narrow.csv", narrow);
  EXPECT_TRUE(refuses({"eval", "run", "--input", "pets", "--target", "wide.csv"}, {"'y', 'z'", "which to take"}));
  write_job("job.yaml", "train: {folder: pets, target: {file: wide.csv, key: y}}");
  run({"train", "job.yaml", "--out", "keyed"});
  for (const char* file : {"wide.csv", "narrow.csv"})
    EXPECT_EQ(run({"eval", "keyed", "--input", "pets", "--target", file, "--json"}),
              run({"eval", "run", "--input", "pets", "--json"}));
}

TEST_F(Classes, AFileOfTargetsWithOtherNamesIsTakenWhole) {
  folder_.write("x.csv", "x\n1\n2\n");
  folder_.write("y.csv", "a,b,c\n1,0,0\n0,1,0\n");
  write_job("job.yaml", "train: {file: x.csv, input: x, target: {file: y.csv, key: b}}");
  run(train_);
  folder_.write("other.csv", "p,q,r\n1,0,0\n0,1,0\n");
  folder_.write_array("same.npy", {2, 3}, {1, 0, 0, 0, 1, 0});
  EXPECT_EQ(run({"eval", "run", "--input", "x.csv", "--target", "other.csv"}),
            run({"eval", "run", "--input", "x.csv", "--target", "same.npy"}));
}

}  // namespace
}  // namespace lockstep::test

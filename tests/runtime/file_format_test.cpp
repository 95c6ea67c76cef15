// A format that a program adds, named by a job file.
#include <fstream>

#include "tests/support/checks.hpp"
#include "tests/support/scratch.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

// After the word LINES, each line has an array's name and its three values.
class OwnFormat : public testing::Test {
 protected:
  void SetUp() override {
    file_formats().push_back(
        {[](const std::filesystem::path& /*path*/, std::string_view start) { return start.starts_with("LINES"); },
         [this](const ArchiveSource& source) { return archive_of(source, arrays_in(source.path)); }});
  }
  void TearDown() override { file_formats().pop_back(); }

  std::vector<DecodedArray> arrays_in(const std::filesystem::path& path) {
    std::ifstream file(path);
    std::string name;
    file >> name;
    std::vector<DecodedArray> arrays;
    for (std::vector<float> values(3); file >> name >> values[0] >> values[1] >> values[2];) {
      arrays.push_back({.name = name, .shape = {examples_}, .write = [=, this](const HostStore::Append& append) {
                          decoded_ += name + " ";
                          append(std::as_bytes(std::span(values)));
                        }});
    }
    return arrays;
  }

  Job job() const {
    folder_.write("events.lines", "LINES\npt 1 2 3\nid 7 8 9\neta 4 5 6\nlabel 0 1 0\n");
    return read_job(folder_.write("job.yaml", R"(
data: {train: {file: events.lines, input: [eta, pt], target: label}}
model: [dense: {units: 1}]
loss: sigmoid_cross_entropy
optimizer: sgd
train: {batch: 3, steps: 1})"));
  }

  Scratch folder_;
  int examples_ = 3;
  std::string decoded_;
};

TEST_F(OwnFormat, GivesTheArraysThatAJobNamesAndDecodesNoOthers) {
  const DataSet set = job().train;
  EXPECT_EQ(set.input->values(0, 3), (std::vector<float>{4, 1, 5, 2, 6, 3}));
  EXPECT_EQ(set.target->values(0, 3), (std::vector<float>{0, 1, 0}));
  EXPECT_EQ(decoded_, "eta label pt ");
}

TEST_F(OwnFormat, IsRefusedIfItsValuesDoNotFillTheirShape) {
  examples_ = 4;
  EXPECT_TRUE(contains(refusal_of([&] { job(); }), "was decoded to 12 bytes, which do not match its shape [4]"));
}

}  // namespace
}  // namespace lockstep::test

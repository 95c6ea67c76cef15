// Seeded mutations of good files. A reader must take each or refuse it: no other error, no crash, and no long wait.
// LOCKSTEP_FUZZ_ROUNDS and LOCKSTEP_FUZZ_SEED make a longer or another search.
#include <random>

#include "comm/world/launcher.hpp"
#include "tests/recovery/runs.hpp"

namespace lockstep::test {
namespace {

using namespace std::string_literals;
using Reader = std::function<void(const std::filesystem::path&)>;

const std::vector<std::string> kTokens = {"0",
                                          "-1",
                                          "2147483648",
                                          "9223372036854775807",
                                          "18446744073709551615",
                                          "1e39",
                                          "nan",
                                          "null",
                                          "true",
                                          "[",
                                          "]",
                                          "{",
                                          "}",
                                          "[]",
                                          "{}",
                                          "(",
                                          ")",
                                          ",",
                                          ": ",
                                          "'",
                                          "\"",
                                          "\n",
                                          "\n- ",
                                          "&a ",
                                          "*a",
                                          "<<: ",
                                          "? ",
                                          "True",
                                          "F64",
                                          "\xff\xff\xff\xff",
                                          "\0\0\0\0"s,
                                          "\x1f\x8b"};

std::string mutated(std::string bytes, std::mt19937& random) {
  for (size_t edits = 1 + random() % 3; edits > 0 && !bytes.empty(); --edits) {
    const size_t at = random() % bytes.size();
    const std::string& token = kTokens[random() % kTokens.size()];
    const size_t number = std::min(bytes.find_first_of("0123456789", at), bytes.size());
    switch (random() % 7) {
      case 0: bytes[at] = static_cast<char>(bytes[at] ^ 1 << random() % 8); break;
      case 1: bytes.erase(at, random() % 12); break;
      case 2: bytes.insert(at, token); break;
      case 3: bytes.replace(at, token.size(), token); break;
      case 4: bytes.replace(number, bytes.find_first_not_of("0123456789", number) - number, token); break;
      case 5: bytes.insert(at, bytes.substr(random() % bytes.size(), random() % 40)); break;
      default: bytes.resize(random() % 8 == 0 ? at : bytes.size());
    }
  }
  return bytes;
}

// `make` gives the next file's content.
void fuzz(const Scratch& folder, const std::function<std::string(std::mt19937&)>& make, const Reader& read) {
  std::mt19937 random(number_in_environment("LOCKSTEP_FUZZ_SEED", 0));
  int taken = 0;
  int refused = 0;
  for (int round = number_in_environment("LOCKSTEP_FUZZ_ROUNDS", 3000); round > 0; --round) {
    const std::string bytes = make(random);
    std::filesystem::remove(folder / "mutant");  // rewriting a file makes ext4 wait for the disk
    const Stopwatch watch;
    try {
      read(folder.write("mutant", bytes));
      ++taken;
    } catch (const InputError&) {
      ++refused;
    } catch (const DamagedCheckpoint&) {
      ++refused;
    } catch (const std::exception& error) {
      FAIL() << error.what() << " on " << testing::PrintToString(bytes);
    }
    ASSERT_LT(watch.seconds(), 5) << testing::PrintToString(bytes);
  }
  EXPECT_GT(taken, 0);
  EXPECT_GT(refused, 0);
}

auto mutants_of(const std::vector<std::string>& seeds) {
  return [seeds](std::mt19937& random) { return mutated(seeds[random() % seeds.size()], random); };
}

std::string with_length(const std::string& header) { return bytes_of(std::vector<uint64_t>{header.size()}) + header; }

TEST(Fuzz, JobFiles) {
  const Runs folder;
  // Made-up arrays are left out: one that is legal may be gigabytes large.
  std::string dense = kDenseJob;
  dense.erase(dense.find("  valid"), dense.find("model") - dense.find("  valid"));
  const std::string nested = R"(
data:
  train: &set {input: x.npy, target: y.npy}
  test: {<<: *set, weight: y.npy}
model:
  - conv2d: {channels: 2, kernel: [3, 1], name: first}
  - max_pool: {kernel: 2}
  - gru: {units: 3, layers: 2, reset: before}
loss: {mse: {normalize: weight}}
optimizer: {adam: {betas: [0.9, 0.99]}}
schedule: {exponential: {factor: 0.5}}
train: {batch: 8, steps: 4, timeout: 10, early_stop: {patience: 2}, init: {normal: 0.1}})";
  fuzz(folder, mutants_of({dense, kStatefulJob, nested}), [](const auto& file) { load_job(file); });
}

TEST(Fuzz, Arrays) {
  const Scratch folder;
  const std::string data(48, '\1');
  const std::string plain = npy_file("'descr': '<f4', 'fortran_order': False, 'shape': (3, 4)", data);
  folder.write_gzipped("packed", plain);
  const std::vector<std::string> seeds{plain, folder.read("packed"),
                                       npy_file("'descr': '>i2', 'fortran_order': True, 'shape': (2, 3, 4)", data, 2),
                                       "\0\0\x08\x03\0\0\0\x03\0\0\0\x04\0\0\0\x04"s + data};
  fuzz(folder, mutants_of(seeds), [](const auto& file) { read_array(file); });
}

TEST(Fuzz, Checkpoints) {
  const Scratch folder;
  const Checkpoint good{
      {{"train.batch", "8"}}, {{"steps_done", 7}}, {{"a", {{2, 2}, {1, 2, 3, 4}}}, {"b", {{1}, {5}}}}};
  write_checkpoint(folder / "good", good);
  const std::string bytes = folder.read("good");
  const std::string header = bytes.substr(8, read_as<uint64_t>(bytes.data()));
  // Half keep the header's length true, so that the parser is reached.
  const auto make = [&](std::mt19937& random) {
    return random() % 2 == 0 ? mutated(bytes, random)
                             : with_length(mutated(header, random)) + bytes.substr(8 + header.size());
  };
  fuzz(folder, make, [&](const auto& file) {
    const Checkpoint read = read_checkpoint(file);
    EXPECT_TRUE(read.job == good.job && read.numbers == good.numbers && read.tensors == good.tensors);
  });
}

TEST(AbsurdSizes, AreRefusedAtOnce) {
  const Scratch folder;
  const Stopwatch watch;
  const std::string array = npy_file("'descr': '<f8', 'fortran_order': False, 'shape': (2000000000, 2000000000)", "");
  for (const auto& file : {folder.write("plain", array), folder.write_gzipped("packed", array),
                           folder.write("idx", "\0\0\x08\x02\x7f\0\0\0\x70\0\0\0"s)}) {
    EXPECT_THROW(open_array(file), InputError) << file;
  }
  for (const std::string& bytes :
       {std::string(16, '\x7f'),
        with_length(R"({"a": {"dtype": "F32", "shape": [2000000000], "data_offsets": [0, 8000000000]}})"),
        with_length(R"({"a": {"dtype": "F32", "shape": [4294967296, 4294967296], "data_offsets": [0, 0]}})")}) {
    EXPECT_THROW(read_checkpoint(folder.write("checkpoint", bytes)), DamagedCheckpoint);
  }
  EXPECT_LT(watch.seconds(), 1);
}

}  // namespace
}  // namespace lockstep::test

// The readers, on files that are put together here byte by byte.
#include <cstdint>

#include "tests/support/checks.hpp"
#include "tests/support/scratch.hpp"
#include "tests/support/training.hpp"

namespace lockstep::test {
namespace {

using namespace std::string_literals;

template <class Number>
std::string big_endian(std::vector<Number> values) {
  std::ranges::reverse(values);
  const std::string bytes = bytes_of(values);
  return {bytes.rbegin(), bytes.rend()};
}

std::string npy(const std::string& type, const std::string& shape, const std::string& data, int version = 1) {
  return npy_file(fmt::format("'descr': '{}', 'fortran_order': False, 'shape': {}", type, shape), data, version);
}

std::string idx(char type, const std::vector<uint32_t>& shape, const std::string& data) {
  return "\0\0"s + type + static_cast<char>(shape.size()) + big_endian(shape) + data;
}

std::string safetensors(const std::string& header, const std::string& data) {
  return bytes_of<uint64_t>({header.size()}) + header + data;
}

struct Sample {
  std::string name, file;
  HostTensor expected;
};

std::vector<Sample> samples() {
  const HostTensor fractions{{3}, {1.5F, -2, 0.25F}};
  const HostTensor negatives{{3}, {1, -2, 100}};
  const HostTensor positives{{3}, {1, 0, 200}};
  const HostTensor pixels{{2, 1, 1, 2}, {0, 1, 1, 0}};
  const std::string floats = bytes_of(fractions.values);
  const std::string black_and_white = bytes_of<uint8_t>({0, 255, 255, 0});
  return {
      {"npy_version_1", npy("<f4", "(3,)", floats), fractions},
      {"npy_version_2", npy("<f4", "(3,)", floats, 2), fractions},
      {"npy_version_3", npy("<f4", "(3,)", floats, 3), fractions},
      {"npy_f2", npy("<f2", "(3,)", bytes_of<uint16_t>({0x3E00, 0xC000, 0x3400})), fractions},
      {"npy_f8", npy("<f8", "(3,)", bytes_of<double>({1.5, -2, 0.25})), fractions},
      {"npy_i1", npy("|i1", "(3,)", bytes_of<int8_t>({1, -2, 100})), negatives},
      {"npy_i2", npy("<i2", "(3,)", bytes_of<int16_t>({1, -2, 100})), negatives},
      {"npy_i4", npy("<i4", "(3,)", bytes_of<int32_t>({1, -2, 100})), negatives},
      {"npy_i8", npy("<i8", "(3,)", bytes_of<int64_t>({1, -2, 100})), negatives},
      {"npy_u1", npy("|u1", "(3,)", bytes_of<uint8_t>({1, 0, 200})), positives},
      {"npy_u2", npy("<u2", "(1,)", bytes_of<uint16_t>({60000})), {{1}, {60000}}},
      {"npy_u4", npy("<u4", "(1,)", bytes_of<uint32_t>({1U << 31U})), {{1}, {0x1p31F}}},
      {"npy_u8", npy("<u8", "(3,)", bytes_of<uint64_t>({1, 0, 200})), positives},
      {"npy_bool", npy("|b1", "(2,)", "\1\0"s), {{2}, {1, 0}}},
      {"npy_big_f4", npy(">f4", "(3,)", big_endian(fractions.values)), fractions},
      {"npy_big_f8", npy(">f8", "(3,)", big_endian<double>({1.5, -2, 0.25})), fractions},
      {"npy_big_i2", npy(">i2", "(3,)", big_endian<int16_t>({1, -2, 100})), negatives},
      {"npy_pixels", npy("|u1", "(2, 1, 1, 2)", black_and_white), pixels},
      {"npy_fortran_order",
       npy_file("'descr': '<i2', 'fortran_order': True, 'shape': (2, 3, 2)",
                bytes_of<int16_t>({0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11})),
       {{2, 3, 2}, {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}}},
      {"idx_labels", idx(8, {3}, bytes_of<uint8_t>({1, 0, 200})), positives},
      {"idx_images", idx(8, {2, 1, 2}, black_and_white), pixels},
      {"idx_i4", idx(12, {3}, big_endian<int32_t>({1, -2, 100})), negatives},
      {"idx_f4", idx(13, {3}, big_endian(fractions.values)), fractions},
  };
}

using ArrayFile = testing::TestWithParam<Sample>;

TEST_P(ArrayFile, ReadsPlainAndGzippedWholeAndInPart) {
  const Scratch folder;
  const HostTensor& expected = GetParam().expected;
  for (const auto& path : {folder.write("plain", GetParam().file), folder.write_gzipped("packed", GetParam().file)}) {
    const HostTensor read = read_array(path);
    EXPECT_EQ(read.shape, expected.shape) << path;
    EXPECT_EQ(read.values, expected.values) << path;
    const ColumnPtr column = open_array(path);
    EXPECT_EQ(column->values(column->examples() - 1, 1),
              std::vector(expected.values.end() - column->example_elements(), expected.values.end()));
  }
}

TEST_P(ArrayFile, IsRefusedByNameWhereverItIsCut) {
  const Scratch folder;
  const auto path = folder.write("cut", GetParam().file);
  for (size_t size = GetParam().file.size(); size-- > 0;) {
    std::filesystem::resize_file(path, size);
    ASSERT_TRUE(contains(refusal_of([&] { read_array(path); }), path)) << size << " bytes";
  }
}

INSTANTIATE_TEST_SUITE_P(Runtime, ArrayFile, testing::ValuesIn(samples()), ByName{});

TEST(BadArrayFile, IsRefusedWithTheReason) {
  const std::string four = "1234";
  const std::map<std::string, std::string> files = {
      {"neither a .npy nor an IDX", "a,b\n1,2\n"},
      {"NumPy type '|O'", npy("|O", "(1,)", four)},
      {"NumPy type '<c8'", npy("<c8", "(1,)", four + four)},
      {"named fields", npy_file("'descr': [('a', '<f4')], 'fortran_order': False, 'shape': (1,)", four)},
      {"version 4", npy("<f4", "(1,)", four, 4)},
      {"no valid shape", npy("<f4", "(-1,)", four)},
      {"no 'shape'", npy_file("'descr': '<f4', 'fortran_order': False", four)},
      {"no examples", npy("<f4", "(0, 3)", "")},
      {"past the limit", npy("<f4", "(2, 9999999999, 9999999999)", four)},
      {"holds more than", npy("<f4", "(1,)", four + four)},
  };
  const Scratch folder;
  for (const auto& entry : files)
    EXPECT_TRUE(contains(refusal_of([&] { read_array(folder.write("bad", entry.second)); }), entry.first));
}

TEST(BadArrayFile, ACutOrDamagedGzipStreamIsRefused) {
  const Scratch folder;
  folder.write_gzipped("whole.gz", npy("<f4", "(500,)", bytes_of(normal_array({500})->values(0, 500))));
  std::string packed = folder.read("whole.gz");
  EXPECT_TRUE(contains(refusal_of([&] { read_array(folder.write("cut.gz", packed.substr(0, 900))); }), "truncated"));
  ++packed.at(900);
  EXPECT_TRUE(contains(refusal_of([&] { read_array(folder.write("damaged.gz", packed)); }), "damaged.gz"));
}

TEST(Safetensors, ReadsUnalignedTensorsOfSeveralTypes) {
  const Scratch folder;
  const std::string file = safetensors(R"({"__metadata__": {"format": "pt"},
      "brain": {"dtype": "BF16", "shape": [2], "data_offsets": [1, 5]},
      "byte": {"dtype": "U8", "shape": [], "data_offsets": [0, 1]},
      "double": {"dtype": "F64", "shape": [1, 1], "data_offsets": [5, 13]}})",
                                       "\7" + bytes_of<uint16_t>({0x3FC0, 0xC000}) + bytes_of<double>({0.25}));
  const NamedTensors expected = {{"brain", {{2}, {1.5F, -2}}}, {"byte", {{}, {7}}}, {"double", {{1, 1}, {0.25F}}}};
  EXPECT_EQ(read_safetensors(folder.write("mixed", file)), expected);
}

TEST(Safetensors, ReadsWhatItWroteAndRefusesAnyPartOfIt) {
  const Scratch folder;
  const NamedTensors tensors = {{"0.weight", {{2, 2}, {1, -2, 3e-20F, 4e20F}}}, {"0.bias", {{1}, {0.1F}}}};
  const auto path = folder / "weights";
  write_safetensors(path, tensors);
  EXPECT_EQ(read_safetensors(path), tensors);
  for (size_t size = std::filesystem::file_size(path); size-- > 0;) {
    std::filesystem::resize_file(path, size);
    ASSERT_TRUE(contains(refusal_of([&] { read_safetensors(path); }), "truncated")) << size << " bytes";
  }
}

TEST(Safetensors, ABadHeaderIsRefusedWithTheReason) {
  const std::map<std::string, std::string> headers = {
      {"damaged safetensors header", R"({"a": {"dtype": "F32"}})"},
      {"does not match its shape", R"({"a": {"dtype": "F32", "shape": [3], "data_offsets": [0, 8]}})"},
      {"does not follow", R"({"a": {"dtype": "F32", "shape": [1], "data_offsets": [4, 8]}})"},
      {"has type C64", R"({"a": {"dtype": "C64", "shape": [1], "data_offsets": [0, 8]}})"},
  };
  const Scratch folder;
  for (const auto& [reason, header] : headers) {
    const auto path = folder.write("bad", safetensors(header, "12345678"));
    EXPECT_TRUE(contains(refusal_of([&] { read_safetensors(path); }), reason));
  }
}

}  // namespace
}  // namespace lockstep::test

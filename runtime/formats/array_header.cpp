#include "runtime/formats/array_header.hpp"

#include <boost/endian/conversion.hpp>
#include <fmt/format.h>

#include <charconv>
#include <map>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr size_t kLongestHeader = size_t{1} << 20U;

const unsigned char* bytes_of(const std::string& text) { return reinterpret_cast<const unsigned char*>(text.data()); }

// What follows `key` in the Python dictionary `header`.
std::string_view value_of(std::string_view header, const std::string& key, const std::string& file) {
  const size_t found = header.find("'" + key + "'");
  const size_t start = found == std::string_view::npos ? found : header.find_first_not_of(": ", found + key.size() + 2);
  if (start == std::string_view::npos) refuse("{} is damaged: its .npy header has no '{}'", file, key);
  return header.substr(start);
}

Encoding npy_encoding(std::string_view descr, const std::string& file) {
  if (descr.starts_with('[')) refuse("{} holds records with named fields; save a plain numeric array", file);
  descr = descr.substr(1, descr.find('\'', 1) - 1);
  using enum Encoding::Kind;
  static const std::map<std::string_view, Encoding> kKnown = {
      {"b1", {unsigned_integer, 1}}, {"u1", {unsigned_integer, 1}}, {"u2", {unsigned_integer, 2}},
      {"u4", {unsigned_integer, 4}}, {"u8", {unsigned_integer, 8}}, {"i1", {signed_integer, 1}},
      {"i2", {signed_integer, 2}},   {"i4", {signed_integer, 4}},   {"i8", {signed_integer, 8}},
      {"f2", {floating, 2}},         {"f4", {floating, 4}},         {"f8", {floating, 8}}};
  if (int size = 0; descr.size() > 2 && descr.size() < 8 && (descr[1] == 'S' || descr[1] == 'U')) {
    std::from_chars(&descr[2], descr.end(), size);
    if (size > 0) return descr[1] == 'S' ? Encoding{utf8, size} : Encoding{utf32, 4 * size, descr.starts_with('>')};
  }
  const auto known = descr.empty() ? kKnown.end() : kKnown.find(descr.substr(1));
  if (known == kKnown.end()) {
    refuse("{} holds values of NumPy type '{}', which are not plain numbers; convert them with astype('float32')", file,
           descr.substr(0, 20));
  }
  return {known->second.kind, known->second.bytes, descr.starts_with('>')};
}

Shape npy_shape(std::string_view text, const std::string& file) {
  Shape shape;
  for (size_t at = 1; text.starts_with('(') && (at = text.find_first_not_of(", L", at)) != std::string_view::npos;) {
    if (text[at] == ')') return shape;
    const auto [end, error] = std::from_chars(&text[at], text.data() + text.size(), shape.emplace_back());
    if (error != std::errc{} || shape.back() < 0) break;
    at = end - text.data();
  }
  refuse("{} is damaged: its .npy header has no valid shape", file);
}

ArrayHeader read_idx(ByteSource& source, const Encoding& encoding, int rank) {
  ArrayHeader header{encoding, {}};
  for (int i = 0; i < rank; ++i) header.shape.push_back(boost::endian::load_big_u32(bytes_of(source.read(4))));
  header.holds_pixels = encoding.kind == Encoding::Kind::unsigned_integer && rank >= 3;
  if (header.holds_pixels && rank == 3) header.shape.insert(header.shape.begin() + 1, 1);
  return header;
}

}  // namespace

ArrayHeader read_npy_header(const std::function<std::string(size_t)>& read, const std::string& file) {
  const std::string version = read(4).substr(2);
  if (version[0] < 1 || version[0] > 3)
    refuse("{} has .npy version {}; versions 1 to 3 are known", file, int{version[0]});
  const size_t length = boost::endian::load_little_u32(bytes_of(read(version[0] == 1 ? 2 : 4) + std::string(2, '\0')));
  if (length > kLongestHeader) refuse("{} is damaged: it claims a header of {} bytes", file, length);
  const std::string text = read(length);
  const std::string_view descr = value_of(text, "descr", file);
  ArrayHeader header{npy_encoding(descr, file), npy_shape(value_of(text, "shape", file), file),
                     value_of(text, "fortran_order", file).starts_with("True")};
  header.holds_pixels = descr.substr(2, 2) == "u1" && header.shape.size() == 4;
  return header;
}

ArrayHeader read_array_header(ByteSource& source) {
  using enum Encoding::Kind;
  static const std::map<char, Encoding> kIdxTypes = {{8, {unsigned_integer, 1}},      {9, {signed_integer, 1}},
                                                     {11, {signed_integer, 2, true}}, {12, {signed_integer, 4, true}},
                                                     {13, {floating, 4, true}},       {14, {floating, 8, true}}};
  const std::string magic = source.read_some(4);
  if (magic.empty()) refuse("{} is empty", source.name());
  if (magic == kNpyMagic.substr(0, 4))
    return read_npy_header([&](size_t count) { return source.read(count); }, source.name());
  if (magic.size() == 4 && magic[0] == 0 && magic[1] == 0 && kIdxTypes.contains(magic[2]))
    return read_idx(source, kIdxTypes.at(magic[2]), bytes_of(magic)[3]);
  refuse("{} is neither a .npy nor an IDX file; save the array with numpy.save", source.name());
}

std::string npy_header(const Shape& shape) {
  constexpr size_t kPrefix = 10;
  std::string text =
      fmt::format("{{'descr': '<f4', 'fortran_order': False, 'shape': ({},), }}", fmt::join(shape, ", "));
  text.resize(round_up<size_t>(kPrefix + text.size() + 1, 64) - kPrefix, ' ');
  text.back() = '\n';
  return std::string(kNpyMagic) + '\1' + '\0' + static_cast<char>(text.size() % 256) +
         static_cast<char>(text.size() / 256) + text;
}

}  // namespace lockstep

#include "runtime/formats/arrays/array_header.hpp"

#include <boost/endian/conversion.hpp>
#include <boost/locale/encoding_utf.hpp>
#include <fmt/format.h>

#include <algorithm>
#include <charconv>
#include <climits>
#include <map>

#include "kernels/core/error.hpp"
#include "runtime/formats/arrays/python_literal.hpp"

namespace lockstep {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";
constexpr size_t kLongestHeader = size_t{1} << 20U;

const unsigned char* bytes_of(const std::string& text) { return reinterpret_cast<const unsigned char*>(text.data()); }

[[noreturn]] void refuse_values(const std::string& file, const Field& value) {
  refuse("{} holds {}, which are not plain numbers; convert them with astype('float32')", file, value.obstacle);
}

const PythonLiteral& value_of(const PythonLiteral& dictionary, const std::string& key, const std::string& file) {
  for (size_t i = 0; i + 1 < dictionary.items.size(); i += 2) {
    if (dictionary.items[i].text == key) return dictionary.items[i + 1];
  }
  refuse("{} is damaged: its .npy header has no '{}'", file, key);
}

// Of a type such as <f4. One that is neither a number nor text still has its size, unless it is a pickled object.
Field npy_value(std::string_view type) {
  using enum Encoding::Kind;
  static const std::map<std::string_view, Encoding> kKnown = {
      {"b1", {unsigned_integer, 1}}, {"u1", {unsigned_integer, 1}}, {"u2", {unsigned_integer, 2}},
      {"u4", {unsigned_integer, 4}}, {"u8", {unsigned_integer, 8}}, {"i1", {signed_integer, 1}},
      {"i2", {signed_integer, 2}},   {"i4", {signed_integer, 4}},   {"i8", {signed_integer, 8}},
      {"f2", {floating, 2}},         {"f4", {floating, 4}},         {"f8", {floating, 8}}};
  const bool is_big = type.starts_with('>');
  if (const auto known = type.empty() ? kKnown.end() : kKnown.find(type.substr(1)); known != kKnown.end())
    return {.encoding = {known->second.kind, known->second.bytes, is_big}, .may_be_pixels = type.ends_with("u1")};
  int size = 0;
  if (type.size() > 2) std::from_chars(&type[2], type.data() + std::min<size_t>(type.size(), 10), size);
  if (size > 0 && type[1] == 'S') return {.encoding = {utf8, size}};
  if (size > 0 && type[1] == 'U') return {.encoding = {utf32, 4 * size, is_big}};
  return {.encoding = {utf8, std::max(size, 0)}, .obstacle = fmt::format("values of NumPy type '{:.20}'", type)};
}

Shape npy_shape(const PythonLiteral& tuple, const std::string& file) {
  Shape shape;
  for (const PythonLiteral& item : tuple.items)
    std::from_chars(item.text.data(), item.text.data() + item.text.size(), shape.emplace_back(-1));
  if (tuple.opening != '(' || std::ranges::any_of(shape, [](int64_t size) { return size < 0; }))
    refuse("{} is damaged: its .npy header has no valid shape", file);
  return shape;
}

// Returns the size of that type, which is a value's or a list of (name, type) and (name, type, shape).
int add_fields(const PythonLiteral& type, std::vector<Field>& fields, const std::string& file) {
  if (type.opening != '[') {
    const Field& value = fields.emplace_back(npy_value(type.text));
    if (type.text.starts_with("|O")) refuse_values(file, value);
    return value.encoding.bytes;
  }
  int64_t bytes = 0;
  for (const PythonLiteral& member : type.items) {
    if (member.items.size() < 2) refuse("{} is damaged: its .npy header has no valid fields", file);
    const PythonLiteral& name =
        member.items[0].items.empty() ? member.items[0] : member.items[0].items.back();  // titled
    const Shape sizes = member.items.size() > 2 ? npy_shape(member.items[2], file) : Shape{};
    std::vector<Field> inner;
    const int item_bytes = add_fields(member.items[1], inner, file);
    const int64_t member_bytes = element_count(Shape{element_count(sizes), item_bytes});
    if (member_bytes > INT_MAX - bytes) refuse("{} has records past the limit of {} bytes", file, INT_MAX);
    if (name.text.empty() || member_bytes == 0) inner.clear();  // padding
    for (Field& field : inner) {
      field.repeat(sizes, item_bytes);
      field.nest(name.text, bytes);
      fields.push_back(field);
    }
    bytes += member_bytes;
  }
  return static_cast<int>(bytes);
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
  std::string text = read(length);
  if (version[0] < 3)  // which are in Latin-1
    text = boost::locale::conv::utf_to_utf<char>(std::u32string(bytes_of(text), bytes_of(text) + length));
  std::string_view rest = text;
  const PythonLiteral dictionary = PythonLiteral::take(rest);
  const PythonLiteral& type = value_of(dictionary, "descr", file);
  std::vector<Field> fields;
  const int bytes = add_fields(type, fields, file);
  if (fields.empty()) refuse("{} holds records without fields", file);
  const bool has_records = type.opening == '[';
  if (!has_records && !fields[0].obstacle.empty()) refuse_values(file, fields[0]);
  ArrayHeader header{has_records ? Encoding{Encoding::Kind::utf8, bytes} : fields[0].encoding,
                     npy_shape(value_of(dictionary, "shape", file), file),
                     value_of(dictionary, "fortran_order", file).text == "True"};
  if (has_records) header.fields = fields;
  header.holds_pixels = !has_records && fields[0].may_be_pixels && header.shape.size() == 4;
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

std::string npy_header(const Shape& shape, const char* type) {
  constexpr size_t kPrefix = 10;
  std::string text =
      fmt::format("{{'descr': '<{}', 'fortran_order': False, 'shape': ({},), }}", type, fmt::join(shape, ", "));
  text.resize(round_up<size_t>(kPrefix + text.size() + 1, 64) - kPrefix, ' ');
  text.back() = '\n';
  return std::string(kNpyMagic) + '\1' + '\0' + static_cast<char>(text.size() % 256) +
         static_cast<char>(text.size() / 256) + text;
}

}  // namespace lockstep

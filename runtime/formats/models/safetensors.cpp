#include "runtime/formats/models/safetensors.hpp"

#include <nlohmann/json.hpp>

#include <algorithm>

#include "kernels/core/error.hpp"
#include "kernels/system/files.hpp"
#include "runtime/formats/bytes/byte_source.hpp"
#include "runtime/formats/bytes/encoding.hpp"

namespace lockstep {
namespace {

using nlohmann::json;

constexpr uint64_t kLongestHeader = 100'000'000;
constexpr uint64_t kMostInTensor = uint64_t{1} << 56U;  // so that its bytes can be counted

struct Entry {
  std::string name;
  Shape shape;
  Encoding encoding;
  uint64_t begin, end;
};

Entry read_entry(const std::string& name, const json& fields, const std::string& file) {
  using enum Encoding::Kind;
  static const std::map<std::string, Encoding> kTypes = {
      {"F64", {floating, 8}},         {"F32", {floating, 4}},       {"F16", {floating, 2}},
      {"BF16", {bfloat16, 2}},        {"I64", {signed_integer, 8}}, {"I32", {signed_integer, 4}},
      {"I16", {signed_integer, 2}},   {"I8", {signed_integer, 1}},  {"U8", {unsigned_integer, 1}},
      {"BOOL", {unsigned_integer, 1}}};
  const auto type = fields.at("dtype").get<std::string>();
  if (!kTypes.contains(type)) refuse("{}: tensor {} has type {}; save it as float32", file, name, type);
  Entry entry{name, fields.at("shape").get<Shape>(), kTypes.at(type), fields.at("data_offsets").at(0),
              fields.at("data_offsets").at(1)};
  const auto count = static_cast<uint64_t>(element_count(entry.shape));
  const bool is_negative = std::ranges::any_of(entry.shape, [](int64_t size) { return size < 0; });
  if (is_negative || count > kMostInTensor || entry.end < entry.begin ||
      entry.end - entry.begin != count * entry.encoding.bytes) {
    refuse("{} is damaged: the size of tensor {} does not match its shape {}", file, name, to_text(entry.shape));
  }
  return entry;
}

}  // namespace

NamedTensors read_safetensors(const std::filesystem::path& path, Metadata* metadata) {
  ByteSource source(path);
  const auto length = read_as<uint64_t>(source.read(sizeof(uint64_t)).data());
  if (length > kLongestHeader)
    refuse("{} is not a safetensors file; save it with safetensors.torch.save_file", source.name());
  std::vector<Entry> entries;
  try {
    const json header = json::parse(source.read(length));
    for (const auto& item : header.items()) {
      if (item.key() != "__metadata__") entries.push_back(read_entry(item.key(), item.value(), source.name()));
    }
    if (metadata != nullptr) *metadata = header.value("__metadata__", Metadata{});
  } catch (const json::exception& error) {
    refuse("{} has a damaged safetensors header: {}", source.name(), error.what());
  }
  std::ranges::sort(entries, {}, [](const Entry& entry) { return std::pair(entry.begin, entry.end); });
  uint64_t bytes = 0;
  for (const Entry& entry : entries) {
    if (std::exchange(bytes, entry.end) != entry.begin)
      refuse("{} is damaged: tensor {} does not follow the one before", source.name(), entry.name);
  }
  const auto data = source.rest(bytes);
  NamedTensors tensors;
  for (const Entry& entry : entries) {
    HostTensor& tensor = tensors[entry.name] = {entry.shape, std::vector<float>(element_count(entry.shape))};
    if (!tensor.values.empty()) entry.encoding.decode(data.get() + entry.begin, entry.encoding.bytes, tensor.values);
  }
  source.check_unchanged();
  return tensors;
}

void write_safetensors(const Destination& destination, const NamedTensors& tensors, Metadata metadata) {
  metadata["format"] = "pt";
  json header = {{"__metadata__", metadata}};
  size_t end = 0;
  for (const auto& [name, tensor] : tensors) {
    const size_t begin = std::exchange(end, end + tensor.values.size() * sizeof(float));
    header[name] = {{"dtype", "F32"}, {"shape", tensor.shape}, {"data_offsets", {begin, end}}};
  }
  std::string text = header.dump();
  text.resize(round_up<size_t>(text.size(), 8), ' ');
  const uint64_t length = text.size();
  AtomicFile file(destination);
  file.write(&length, sizeof(length));
  file.write(text);
  for (const auto& entry : tensors) file.write(entry.second.values.data(), entry.second.values.size() * sizeof(float));
  file.commit();
}

}  // namespace lockstep

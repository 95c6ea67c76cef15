#include "runtime/formats/models/checkpoint.hpp"

#include <charconv>
#include <cmath>

#include "kernels/system/read_errors.hpp"
#include "runtime/formats/bytes/checksum.hpp"

namespace lockstep {
namespace {

constexpr const char* kVersionKey = "lockstep_checkpoint";
constexpr const char* kChecksumKey = "crc32";
constexpr std::string_view kJobPrefix = "job/", kNumberPrefix = "state/";

// Every version must compute this alike, or a later version could not be told from damage.
std::string checksum_of(const Metadata& metadata, const NamedTensors& tensors) {
  Checksum checksum;
  for (const auto& [key, value] : metadata) {
    if (key != kChecksumKey && key != "format") checksum.add(fmt::format("{}={}\n", key, value));
  }
  for (const auto& [name, tensor] : tensors) checksum.add(name).add(tensor.shape).add(tensor.values);
  return checksum.text();
}

}  // namespace

double Checkpoint::number(const std::string& name) const {
  const auto found = numbers.find(name);
  if (found == numbers.end()) refuse("the checkpoint has no {}", name);
  return found->second;
}

int64_t Checkpoint::count(const std::string& name, int64_t greatest) const {
  const double value = number(name);
  if (!(value >= 0 && value <= static_cast<double>(greatest)) || value != std::floor(value))
    refuse("the checkpoint's {} is {}, which cannot be", name, value);
  return static_cast<int64_t>(value);
}

Checkpoint read_checkpoint(const std::filesystem::path& path) {
  Checkpoint checkpoint;
  Metadata metadata;
  try {
    checkpoint.tensors = read_safetensors(path, &metadata);
  } catch (const UnreadableFile&) {
    throw;
  } catch (const InputError&) {
    throw DamagedCheckpoint(fmt::format("{} is damaged: it is cut short, or its header is broken", path.string()));
  }
  if (checksum_of(metadata, checkpoint.tensors) != metadata[kChecksumKey])
    throw DamagedCheckpoint(fmt::format("{} is damaged: its checksum does not match", path.string()));
  if (metadata[kVersionKey] != std::to_string(Checkpoint::kVersion)) {
    refuse("{} has checkpoint format {}, but this Lockstep reads format {}; resume with the version that wrote it",
           path.string(), metadata[kVersionKey], Checkpoint::kVersion);
  }
  for (const auto& [key, text] : metadata) {
    if (key.starts_with(kJobPrefix)) checkpoint.job[key.substr(kJobPrefix.size())] = text;
    if (!key.starts_with(kNumberPrefix)) continue;
    double& number = checkpoint.numbers[key.substr(kNumberPrefix.size())];
    if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc{})
      refuse("{}: {} is not a number", path.string(), key);
  }
  return checkpoint;
}

void write_checkpoint(const Destination& destination, const Checkpoint& checkpoint) {
  Metadata metadata{{kVersionKey, std::to_string(Checkpoint::kVersion)}};
  for (const auto& [key, text] : checkpoint.job) metadata[std::string(kJobPrefix) + key] = text;
  for (const auto& [key, number] : checkpoint.numbers)
    metadata[std::string(kNumberPrefix) + key] = fmt::format("{}", number);
  metadata.emplace(kChecksumKey, checksum_of(metadata, checkpoint.tensors));
  write_safetensors(destination, checkpoint.tensors, std::move(metadata));
}

}  // namespace lockstep

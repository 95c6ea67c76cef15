#include "runtime/train/replica.hpp"

#include <algorithm>
#include <cmath>

#include "kernels/core/error.hpp"

namespace lockstep {
namespace {

DType compute_type_for(Precision precision, DeviceKind device) {
  const bool narrow = precision == Precision::bf16 || (precision == Precision::automatic && device == DeviceKind::cuda);
  return narrow ? DType::bf16 : DType::f32;
}

void pack_from_file(const Parameters& parameters, const std::filesystem::path& path, std::span<float> flat) {
  const NamedTensors tensors = read_safetensors(path);
  for (const Parameter& parameter : parameters.all()) {
    const auto found = tensors.find(parameter.name);
    if (found == tensors.end())
      refuse("{} has no tensor {}; layers are named by their index, or by `name`", path.string(), parameter.name);
    const HostTensor& tensor = found->second;
    if (tensor.shape != parameter.shape) {
      refuse("{}: tensor {} has shape {}, but the model and its input need {}", path.string(), parameter.name,
             to_text(tensor.shape), to_text(parameter.shape));
    }
    if (!std::ranges::all_of(tensor.values, [](float value) { return std::isfinite(value); })) {
      refuse("{}: tensor {} holds NaN or infinity", path.string(), parameter.name);
    }
    parameter.pack(tensor.values, flat);
  }
  for (const auto& entry : tensors) {
    if (parameters.find(entry.first) == nullptr)
      refuse("{} holds tensor {}, which the model lacks; remove it or add its layer", path.string(), entry.first);
  }
}

}  // namespace

Replica::Replica(const Rank& owner, const Job& planned)
    : rank(owner), job(planned), compute_type(compute_type_for(planned.settings.precision, owner.device->kind())) {}

Sharding Replica::sharding_for(const DataSet& set, bool training) const {
  const TrainSettings& settings = job.settings;
  if (settings.batch < 1) refuse("train.batch must be at least 1");
  const bool shuffle = settings.shuffle.value_or(!job.model.is_stateful);
  if (shuffle && job.model.is_stateful) {
    refuse(
        "a stateful layer continues each sequence in the next batch, which shuffling would break; set train.shuffle to "
        "false");
  }
  return Sharding::of(set.examples(), settings.batch, rank.world.rank(), rank.world.size(), settings.micro_batch,
                      training && shuffle, settings.seed);
}

std::vector<float> Replica::initial_weights() const {
  std::vector<float> flat(parameters.floats());
  if (!rank.world.is_root()) return flat;
  const TrainSettings& settings = job.settings;
  if (!settings.init_file.empty()) {
    pack_from_file(parameters, settings.init_file, flat);
    return flat;
  }
  for (const Parameter& parameter : parameters.all()) {
    parameter.pack(parameter.draw(settings.init.value_or(parameter.initializer), settings.seed), flat);
  }
  return flat;
}

void Replica::adopt_weights(std::vector<float> flat) {
  rank.world.broadcast(std::as_writable_bytes(std::span(flat)));
  device().copy_now(parameters.weights()->data(device()), flat.data(), parameters.weights()->bytes);
  if (compute_type != DType::bf16) return;
  const auto copied = std::span(flat).subspan(parameters.copies_begin());
  std::vector<unsigned> pairs(copied.size() / 2);
  for (size_t i = 0; i < pairs.size(); ++i) pairs[i] = bf16_pair(copied[2 * i], copied[2 * i + 1]);
  if (pairs.empty()) return;
  device().copy_now(parameters.bf16_weights()->data(device()), pairs.data(), parameters.bf16_weights()->bytes);
}

std::vector<float> Replica::download(Region& region) const {
  std::vector<float> values(region.bytes / sizeof(float));
  device().copy_now(values.data(), region.data(device()), region.bytes);
  return values;
}

NamedTensors Replica::unpack(std::span<const float> flat, const std::string& prefix) const {
  NamedTensors tensors;
  for (const Parameter& parameter : parameters.all())
    tensors[prefix + parameter.name] = {parameter.shape, parameter.unpack(flat)};
  return tensors;
}

}  // namespace lockstep

#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "kernels/core/spec.hpp"
#include "kernels/system/files.hpp"

namespace lockstep {

struct HostTensor {
  Shape shape;
  std::vector<float> values;

  bool operator==(const HostTensor&) const = default;
};
using NamedTensors = std::map<std::string, HostTensor>;

using Metadata = std::map<std::string, std::string>;

// Converts every numeric type to float32.
NamedTensors read_safetensors(const std::filesystem::path& path, Metadata* metadata = nullptr);
void write_safetensors(const Destination& destination, const NamedTensors& tensors, Metadata metadata = {});

}  // namespace lockstep

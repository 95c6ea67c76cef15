// A checkpoint is a safetensors file. Its metadata holds the numbers, the job's facts, a version and a checksum.
#pragma once

#include <filesystem>
#include <map>
#include <stdexcept>
#include <string>

#include "runtime/formats/models/safetensors.hpp"

namespace lockstep {

// What makes a job that job, under names that its user knows, such as train.batch.
using Facts = std::map<std::string, std::string>;

struct Checkpoint {
  static constexpr int kVersion = 1;

  Facts job;
  std::map<std::string, double> numbers;
  NamedTensors tensors;

  // Refuses a number that is missing.
  double number(const std::string& name) const;
  // The same for one that is not a whole number from 0 to `greatest`.
  int64_t count(const std::string& name, int64_t greatest) const;
};

class DamagedCheckpoint : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// Throws DamagedCheckpoint only for bad content, never for a read that failed. Refuses a file of a later version.
Checkpoint read_checkpoint(const std::filesystem::path& path);
void write_checkpoint(const Destination& destination, const Checkpoint& checkpoint);

}  // namespace lockstep

#pragma once

#include <memory>
#include <span>
#include <vector>

#include "comm/rank.hpp"
#include "runtime/compiler/program/program.hpp"
#include "runtime/replica/host_weights.hpp"

namespace lockstep {

// Moves the values of a store's tensors between a rank's host and its device.
class DeviceWeights {
 public:
  DeviceWeights(const Rank& rank, const Parameters& parameters) : rank_(rank), parameters_(parameters) {}

  // Collective. All ranks take the root's weights, or zeros for empty ones.
  void adopt(HostWeights weights);
  // Before `programs` are loaded: gives the device those copies of frozen tensors that they read, in one allocation.
  // The exact values stay on the host, for saving and for later programs.
  void provide_frozen(const std::vector<Program*>& programs);
  // Frees that host memory. Afterwards there can be no download, and no program that reads other copies.
  void forget_frozen() { frozen_.reset(); }

  // Once the compute lane's work is done.
  HostWeights download() const;
  // The same without waiting, and without the raw weights: enqueues a copy into `host`, of copy_bytes(), for later.
  void enqueue_copy(Region& host) const;
  HostWeights read_copy(Region& host) const;
  size_t copy_bytes() const { return parameters_.used().f32->bytes + parameters_.statistics.settled->bytes; }

 private:
  void upload(Region& region, std::span<const float> values, DType type = DType::f32) const;
  void upload_trainable(const WeightRegions& regions, std::span<const float> values) const;
  void upload_frozen(const Parameter& tensor, DType type) const;

  const Rank& rank_;
  const Parameters& parameters_;
  std::shared_ptr<const std::vector<float>> frozen_;
  bool has_adopted_ = false;
};

// Once the compute lane's work is done.
std::vector<float> download_floats(Device& device, Region& region);

}  // namespace lockstep

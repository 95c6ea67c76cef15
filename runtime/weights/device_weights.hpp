#pragma once

#include <memory>
#include <set>
#include <span>
#include <vector>

#include "comm/rank.hpp"
#include "runtime/compiler/program/program.hpp"
#include "runtime/weights/host_weights.hpp"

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
  void enqueue_copy(Region& host);
  HostWeights read_copy(Region& host) const;
  size_t copy_bytes() const { return parameters_.used().f32->bytes + parameters_.statistics.settled->bytes; }

  // Enqueues a copy of a tensor of `source`, as evaluation reads it, into one of the same layout here. Both stores are
  // on one device, and `theirs` has a bf16 copy if `own` has.
  void copy_tensor(DeviceWeights& source, const Parameter& theirs, const Parameter& own);

 private:
  // Where the device holds the tensor in that type, with the place that evaluation reads first.
  std::vector<Place> places_of(const Parameter& tensor, DType type);
  // After it has fetched the frozen tensors that were overwritten on the device.
  const std::shared_ptr<const std::vector<float>>& current_frozen() const;
  void upload(Region& region, std::span<const float> values, DType type = DType::f32) const;
  void upload_trainable(const WeightRegions& regions, std::span<const float> values) const;
  void upload_frozen(const Parameter& tensor, DType type) const;

  const Rank& rank_;
  const Parameters& parameters_;
  mutable std::shared_ptr<const std::vector<float>> frozen_;
  mutable std::set<const Parameter*> overwritten_;  // frozen tensors that are out of date on the host
  std::shared_ptr<const std::vector<float>> frozen_of_copy_;
  bool has_adopted_ = false;
};

// Once the compute lane's work is done.
std::vector<float> download_floats(Device& device, Region& region);

}  // namespace lockstep

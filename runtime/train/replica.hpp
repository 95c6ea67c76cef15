#pragma once

#include <memory>

#include "comm/rank.hpp"
#include "runtime/data/loader.hpp"
#include "runtime/formats/safetensors.hpp"
#include "runtime/train/job.hpp"

namespace lockstep {

// One rank's copy of the model, with the memory that its programs share.
class Replica {
 public:
  Replica(const Rank& owner, const Job& planned);

  Device& device() const { return *rank.device; }
  GraphOptions graph_options(bool training) const {
    return {compute_type, device().kind(), training, device().gpu(), training && job.settings.recompute};
  }
  // Evaluation keeps the order of the examples.
  Sharding sharding_for(const DataSet& set, bool training) const;

  // The job's initial weights, as the flat buffer holds them. Does not communicate.
  std::vector<float> initial_weights() const;
  // Collective: all ranks take the root's weights.
  void adopt_weights(std::vector<float> flat);
  NamedTensors weights() const { return unpack(download(*parameters.weights())); }

  // Once the compute lane's work is done.
  std::vector<float> download(Region& region) const;
  // A buffer that mirrors the flat weights, as tensors in PyTorch's order, with `prefix` before each name.
  NamedTensors unpack(std::span<const float> flat, const std::string& prefix = "") const;

  const Rank& rank;
  const Job& job;
  const DType compute_type;
  Parameters parameters;
  const std::shared_ptr<Region> arena = make_region(0);
};

}  // namespace lockstep

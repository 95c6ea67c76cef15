#pragma once

#include <memory>

#include "comm/rank.hpp"
#include "runtime/compiler/graph/peers.hpp"
#include "runtime/compiler/program/program.hpp"
#include "runtime/compiler/store/parameters.hpp"
#include "runtime/data/loading/loader.hpp"
#include "runtime/formats/models/safetensors.hpp"
#include "runtime/job/job.hpp"

namespace lockstep {

// The standardisation of the targets, each [features].
struct TargetUnit {
  Buffer mean, deviation, variance;
};

// One rank's copy of the model, with the memory that its programs share.
class Replica {
 public:
  Replica(const Rank& owner, const Job& planned);

  Device& device() const { return *rank.device; }
  Target target(bool training) const {
    return {compute_type, device().kind(), training, device().gpu(), training && job.settings.recompute};
  }
  // Evaluation keeps the order of the examples.
  Sharding sharding_for(const DataSet& set, bool training) const;
  // Whether these sets should stay on the device instead of being streamed.
  bool has_room_for(std::initializer_list<DataSet> sets) const;

  // What the examples' weights are divided by.
  double weight_unit();
  // In device memory, so that kernels do not depend on the data. It is uploaded with the weights.
  TargetUnit target_unit(KernelGraph& graph) const;

  Peers peers() const;
  // Collective, before programs are loaded. The root chooses among kernels, as `kept` says if it can; all follow.
  void tune(const Tuning& kept);

  // On the host, a model's state is one buffer: the flat weights, then the statistics.
  size_t state_floats() const { return parameters.floats() + parameters.statistics.floats(); }
  // The job's initial state. Does not communicate.
  std::vector<float> initial_weights() const;
  // A file of weights, or a run's, as such a state.
  std::vector<float> state_in(const std::filesystem::path& path) const;
  // Collective: all ranks take the root's state.
  void adopt_weights(std::vector<float> flat);
  // Collective, in place of those two, for programs that do not train. Of the float32 weights, the device gets only
  // those that they read, so the state cannot be copied back.
  void load_weights_for(const std::vector<Program*>& programs);
  // Collective. Makes such programs ready to launch.
  void start(const std::vector<Program*>& programs) const;
  // Enqueues a copy of the state on the compute lane.
  void copy_state(std::byte* to) const;
  std::vector<float> download_state() const;

  // Once the compute lane's work is done.
  std::vector<float> download(Region& region) const;
  // A buffer that mirrors the flat weights, as tensors in PyTorch's order, with `prefix` before each name.
  NamedTensors unpack(std::span<const float> flat, const std::string& prefix = "") const;
  NamedTensors unpack_state(std::span<const float> state, const std::string& prefix = "") const;

  const Rank& rank;
  const Job& job;
  const DType compute_type;
  Parameters parameters;
  Tuning tuning;
  const std::shared_ptr<Region> arena = make_region(0);

 private:
  // All of a state but the float32 weights.
  void upload_statistics_and_copies(std::span<const float> flat);

  double weight_unit_ = 0;
  std::vector<float> target_figures_;
  std::shared_ptr<Region> target_unit_;
};

}  // namespace lockstep

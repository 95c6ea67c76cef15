#pragma once

#include <memory>
#include <vector>

#include "comm/rank.hpp"
#include "runtime/compiler/graph/peers.hpp"
#include "runtime/compiler/program/program.hpp"
#include "runtime/compiler/store/parameters.hpp"
#include "runtime/job/job.hpp"
#include "runtime/replica/loss_units.hpp"
#include "runtime/weights/device_weights.hpp"

namespace lockstep {

// One rank's copy of the model: what its programs share.
class Replica {
 public:
  Replica(const Rank& owner, const Job& planned);

  Device& device() const { return *rank.device; }
  Target target(bool training) const {
    return {compute_type,
            device().kind(),
            training,
            device().gpu(),
            training && job.settings.recompute,
            job.settings.skip_passes};
  }
  Peers peers() const;

  // Loads the programs and the constants that they read. Does not communicate.
  void load(const std::vector<Program*>& programs);
  // Collective. Makes programs that do not train ready to launch, with the weights that the replica has.
  void start(const std::vector<Program*>& programs);
  // The same for all programs of a replica that only infers, with the job's file of weights.
  void start_inference(const std::vector<Program*>& programs);

  const Rank& rank;
  const Job& job;
  const DType compute_type;
  Parameters parameters;
  DeviceWeights weights{rank, parameters};
  LossUnits units{job};
  Tuning tuning;
  const std::shared_ptr<Region> arena = make_region(0);
};

}  // namespace lockstep

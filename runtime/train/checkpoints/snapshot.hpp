// Between the state of a run as a rank holds it, and a checkpoint, which fits any device and any number of ranks.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "runtime/run_folder/run_state.hpp"
#include "runtime/train/step/plan.hpp"

namespace lockstep {

// Starts the names of those facts of a checkpoint that hold its tuning.
inline constexpr std::string_view kKernelPrefix = "the kernel for ";

// All that a run needs to go on, in host memory and in the device's layout.
struct Snapshot {
  RunState run{};
  UpdateState update{};
  HostWeights weights{};
  std::vector<std::vector<float>> moments{};            // the optimizer's
  std::map<std::string, std::vector<float>> carried{};  // [lanes, units]: this rank's lanes, or all on the root
  bool is_sharded = false;  // whether the moments are this rank's parts, or on the root those of all ranks in a row
  Tuning tuning{};          // only in one that comes from a checkpoint

  // Of all that must be the same on every rank.
  std::string replica_checksum() const;
  // Collective. Afterwards the root has the carried state of all lanes, and all parts of the moments.
  void gather(const World& world);
};

// With no step under way.
Snapshot take_snapshot(Plan& plan, const RunState& run);
// Collective. Puts the root's `snapshot`, which has all lanes, on every rank's device.
RunState restore_snapshot(Plan& plan, Snapshot snapshot);

// These two touch neither the device nor other ranks.
Checkpoint to_checkpoint(Plan& plan, Snapshot snapshot);
Snapshot from_checkpoint(Plan& plan, const Checkpoint& checkpoint);

}  // namespace lockstep

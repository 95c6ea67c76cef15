// What a job makes of the folder that it is to train into.
#pragma once

#include "runtime/run_folder/run_folder.hpp"
#include "runtime/train/checkpoints/snapshot.hpp"

namespace lockstep {

struct Start {
  enum class Kind { afresh, from_checkpoint, already_finished };

  Kind kind = Kind::afresh;
  Snapshot snapshot{};
  std::vector<std::string> notices{};  // of what a resume changes
};

// On the root. Changes nothing in the folder, and refuses the run of another job. `identity` takes over what the
// checkpoint knows of the run's past, and the changes that this start makes.
Start choose_start(Plan& plan, RunFolder& folder, Facts& identity);

// Once the run has begun: lists all those changes in the folder.
void write_changes(RunFolder& folder, const Facts& identity);

}  // namespace lockstep

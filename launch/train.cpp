#include "launch/train.hpp"

namespace lockstep {

void train(const Rank& rank, const Job& job, const std::filesystem::path& folder) {
  if (folder.empty()) throw SharedError("the run folder needs a name", true);
  Console console(rank.world);
  Trainer(rank, job, {.folder = folder, .sink = &console}).run();
}

}  // namespace lockstep

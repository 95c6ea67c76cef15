#include "runtime/train/step/term_counter.hpp"

#include <utility>

namespace lockstep {

TermCounter::TermCounter(Replica& replica, const Loader& training, const std::shared_ptr<Region>& counts)
    : loader_(replica.device(), training.set(), training.sharding(), training.is_resident(), replica.job.augmentation) {
  Pass pass(replica, loader_, Pass::Purpose::counting);
  pass.count(counts);
  pass.advance_cursor();
  program_ = std::make_unique<Program>(pass.kernels(), replica.device(), replica.arena);
}

void TermCounter::count(int step) {
  if (!std::exchange(has_begun_, true) || loader_.cursor().step != step) loader_.seek(step);
  for (int left = loader_.sharding().micro_batches; left > 0; --left) loader_.feed([&] { program_->launch(); });
}

}  // namespace lockstep

#include "runtime/train/checkpoints/checkpointer.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/formats/bytes/watched_file.hpp"
#include "runtime/weights/initial_weights.hpp"

namespace lockstep {
namespace {

constexpr std::chrono::seconds kInterval{180};
constexpr std::chrono::seconds kBetweenLooksAtFolder{2};
constexpr int kLeastIntervalInPauses = 100;  // which holds the pauses to 1% of the run

}  // namespace

Checkpointer::Checkpointer(Plan& plan, RunFolder* folder, Facts identity)
    : plan_(plan),
      folder_(folder),
      identity_(std::move(identity)),
      goes_by_clock_(plan.replica().job.settings.checkpoint_every <= 0 && !plan.step().loader().takes_given_batches()),
      next_save_(Clock::now() + kInterval),
      best_{plan.replica().weights.copy_bytes(), MemoryKind::host},
      writers_(plan.replica().rank.world.duplicate()) {
  const Job& job = plan.replica().job;
  const World& world = plan.replica().rank.world;
  world.together([&] {
    if (world.is_root() && (job.valid || job.settings.early_stop)) best_.data(plan.replica().device());
  });
}

bool Checkpointer::wants_save() {
  if (has_failed_ || folder_ == nullptr) return has_failed_;
  const Clock::time_point now = Clock::now();
  if (now >= next_look_at_folder_) {
    next_look_at_folder_ = now + kBetweenLooksAtFolder;
    try {
      folder_->check_is_still_ours();
    } catch (const std::exception&) {
      return true;
    }
  }
  return goes_by_clock_ && now >= next_save_;
}

// An epoch can take milliseconds, so this neither waits nor writes.
void Checkpointer::keep_best() {
  if (!best_.memory) return;
  plan_.replica().weights.enqueue_copy(best_);
  has_new_best_ = true;
}

bool Checkpointer::adopt_best() {
  Replica& replica = plan_.replica();
  const World& world = replica.rank.world;
  wait();
  HostWeights best;
  world.together([&] {
    const auto file = folder_ != nullptr ? folder_->path() / RunFolder::kBestWeightsFile : std::filesystem::path();
    if (has_new_best_) {
      best = replica.weights.read_copy(best_);
    } else if (std::filesystem::exists(file)) {
      best = stored_weights(replica.parameters, file);
    }
  });
  bool has_best = !best.trainable.empty();
  world.broadcast(std::as_writable_bytes(std::span(&has_best, 1)));
  if (!has_best) return false;
  replica.weights.adopt(std::move(best));
  return true;
}

void Checkpointer::save(const RunState& run) {
  const Clock::time_point start = Clock::now();
  const Watchdog::Phase saving(writers_.watchdog(), kSaving);
  wait();
  Snapshot snapshot = take_snapshot(plan_, run);
  HostWeights best;
  if (std::exchange(has_new_best_, false)) best = plan_.replica().weights.read_copy(best_);
  written_ = writer_.submit([this, snapshot = std::move(snapshot), best = std::move(best)]() mutable {
    try {
      write(std::move(snapshot), best);
    } catch (...) {
      has_failed_ = true;
      if (folder_ != nullptr) folder_->check_is_still_ours();  // which would be the cause
      throw;
    }
  });
  const Clock::duration pause = Clock::now() - start;
  next_save_ = Clock::now() + std::max<Clock::duration>(kInterval, kLeastIntervalInPauses * pause);
  paused_ += pause;
  ++saves_;
}

void Checkpointer::wait() {
  if (!written_.valid()) return;
  const Watchdog::Phase saving(writers_.watchdog(), kSaving);
  plan_.replica().rank.world.together([&] { written_.get(); });
}

void Checkpointer::write(Snapshot snapshot, const HostWeights& best) {
  const int step = snapshot.run.steps_done;
  writers_.together(check_no_change_was_overlooked);
  const std::vector<std::string> checksums = writers_.all_gather(snapshot.replica_checksum());
  snapshot.gather(writers_);
  if (folder_ == nullptr) return;
  for (int rank = 1; rank < writers_.size(); ++rank) {
    if (checksums[rank] == checksums[0]) continue;
    fail(
        "after step {} the replica of rank {} on {} differs from that of rank 0 on {}, so it was not saved; check "
        "their hardware and libraries",
        step, rank, writers_.host_of(rank), writers_.host_of(0));
  }
  // The checkpoint comes last, since it vouches for the other files.
  folder_->metrics().sync();
  const Parameters& parameters = plan_.replica().parameters;
  if (!best.trainable.empty())
    write_safetensors(folder_->destination(RunFolder::kBestWeightsFile), unpack_weights(parameters, best));
  if (snapshot.run.is_final)
    write_safetensors(folder_->destination(RunFolder::kWeightsFile), unpack_weights(parameters, snapshot.weights));
  Checkpoint checkpoint = to_checkpoint(plan_, std::move(snapshot));
  checkpoint.job.insert(identity_.begin(), identity_.end());
  folder_->checkpoints().add(step, checkpoint);
}

std::string Checkpointer::summary() const {
  return fmt::format("{} checkpoint{} paused it for {:.1f} ms", saves_, saves_ == 1 ? "" : "s",
                     std::chrono::duration<double, std::milli>(paused_).count());
}

}  // namespace lockstep

#include "runtime/replica/share_of_data.hpp"

#include <algorithm>

#include "kernels/core/error.hpp"
#include "runtime/data/loading/loader.hpp"

namespace lockstep {

Sharding sharding_for(const Rank& rank, const Job& job, const DataSet& set, bool training) {
  const TrainSettings& settings = job.settings;
  if (settings.batch < 1) refuse("train.batch must be at least 1");
  const bool shuffle = settings.shuffle.value_or(!job.model.is_stateful);
  if (shuffle && job.model.is_stateful) {
    refuse(
        "a stateful layer continues each sequence in the next batch, which shuffling would break; set train.shuffle to "
        "false");
  }
  return Sharding::of(set.examples(), settings.batch, rank.world.rank(), rank.world.size(), settings.micro_batch,
                      training && shuffle, settings.seed);
}

bool has_room_for(const Rank& rank, const Job& job, std::initializer_list<DataSet> sets) {
  // CPU ranks would each copy what they can share through the file's mapping.
  constexpr size_t kMostOnCpu = size_t{256} << 20U;
  size_t bytes = 0;
  for (const DataSet& set : sets) bytes += rank.ranks_in_memory() * stored_bytes(set);
  return !job.settings.stream_data && std::ranges::none_of(sets, &DataSet::is_vast) &&
         bytes <= (rank.device->kind() == DeviceKind::cpu ? kMostOnCpu : rank.device->free_bytes() / 2);
}

}  // namespace lockstep

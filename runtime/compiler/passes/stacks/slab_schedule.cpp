#include "runtime/compiler/passes/stacks/slab_schedule.hpp"

#include <algorithm>

namespace lockstep {

SlabSchedule schedule_slabs(const std::vector<SlabUse>& uses, int places, int bytes) {
  struct Held {
    int last_use = -1;
    int fetch = 0;  // that brought it, counted from 1
  };
  std::vector<Held> held(places);
  SlabSchedule schedule{{}, std::vector<SlabTurn>(uses.size())};
  std::vector<int> needed;
  for (int turn = 0, fetches = 0; turn < std::ssize(uses); ++turn) {
    auto place = std::ranges::find_if(
        held, [&](const Held& one) { return one.last_use >= 0 && uses[one.last_use] == uses[turn]; });
    const bool is_absent = place == held.end();
    if (is_absent) place = std::ranges::min_element(held, {}, &Held::last_use);
    schedule.turns[turn].place = static_cast<int>(place - held.begin()) * bytes;
    if (is_absent) {
      (place->last_use < 0 ? schedule.at_start.emplace_back() : schedule.turns[place->last_use + 1].fetch) = {
          uses[turn].weight, uses[turn].slab, schedule.turns[turn].place};
      place->fetch = ++fetches;
    }
    place->last_use = turn;
    needed.push_back(place->fetch);
  }
  // Fetches arrive in the order in which they start.
  auto started = static_cast<int>(schedule.at_start.size());
  for (size_t turn = 0; turn < uses.size(); ++turn) {
    schedule.turns[turn].later_fetches = std::min(started - needed[turn], places);
    if (schedule.turns[turn].fetch.slab.rows > 0) ++started;
  }
  return schedule;
}

}  // namespace lockstep

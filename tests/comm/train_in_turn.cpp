// Trains a job once with each assignment, into a folder of that name. The first two share a link; others make their
// own.
//
//   train_in_turn JOB KEY=VALUE...
#include <lockstep/lockstep.hpp>

#include <optional>

using namespace lockstep;

int main(int count, char** words) {
  return run_ranks([&](const World& world) {
    std::optional<Rank> rank;
    for (int word = 2; word < count; ++word) {
      if (word != 3) rank.emplace(world, DeviceChoice::automatic);
      train(*rank, read_job(words[1], {words[word]}), words[word]);
    }
  });
}

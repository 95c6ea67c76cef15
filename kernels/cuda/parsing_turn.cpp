#include "kernels/cuda/parsing_turn.hpp"

#include <condition_variable>
#include <functional>
#include <mutex>
#include <set>

namespace lockstep {
namespace {

struct Line {
  std::mutex mutex;
  std::condition_variable moved;
  std::multiset<size_t, std::greater<>> lengths;
  const ParsingTurn* parsing = nullptr;
};

Line& the_line() {
  static Line line;
  return line;
}

}  // namespace

ParsingTurn::ParsingTurn(size_t length) {
  Line& line = the_line();
  std::unique_lock lock(line.mutex);
  const auto place = line.lengths.insert(length);
  line.moved.wait(lock, [&] { return line.parsing == nullptr && place == line.lengths.begin(); });
  line.lengths.erase(place);
  line.parsing = this;
}

void ParsingTurn::end() const {
  Line& line = the_line();
  const std::lock_guard lock(line.mutex);
  if (line.parsing != this) return;
  line.parsing = nullptr;
  line.moved.notify_all();
}

size_t ParsingTurn::waiting() {
  const std::lock_guard lock(the_line().mutex);
  return the_line().lengths.size();
}

}  // namespace lockstep

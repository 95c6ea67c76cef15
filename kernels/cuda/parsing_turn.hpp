#pragma once

#include <cstddef>

namespace lockstep {

// NVRTC parses one program of a process at a time, in no set order, and only then works on several at once. The last
// kernel is ready soonest if the longest is parsed first, so threads take their turns here.
class ParsingTurn {
 public:
  // Waits until no other has the turn, and no longer one waits.
  explicit ParsingTurn(size_t length);
  ParsingTurn(const ParsingTurn&) = delete;
  ParsingTurn& operator=(const ParsingTurn&) = delete;
  ~ParsingTurn() { end(); }

  // From any thread, any number of times.
  void end() const;

  // How many wait for a turn.
  static size_t waiting();
};

}  // namespace lockstep

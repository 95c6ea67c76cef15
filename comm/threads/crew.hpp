#pragma once

#include <functional>
#include <memory>

namespace lockstep {

// The threads of this process that read and decode data. They start when they are first needed.
class Crew {
 public:
  // Pieces under way. It waits for them before it is destroyed or replaced.
  class Work {
   public:
    // Throws the error of the first piece that failed. Later ones may not have run.
    void wait();

   private:
    friend Crew;
    struct State;
    std::shared_ptr<State> state_;
  };

  // A rank sets this to its share of the host's cores. Until then it is 1.
  static void set_size(int size);

  // Calls `piece` with each number below `pieces`. A thread that finds none left goes on to the work that was
  // started next, so one slow piece idles no others.
  static Work start(int pieces, std::function<void(int)> piece);
};

}  // namespace lockstep

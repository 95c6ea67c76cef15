#pragma once

namespace lockstep {

// An NVTX range on this thread, which a profiler such as Nsight Systems shows. Free when none is attached.
class MarkedRange {
 public:
  explicit MarkedRange(const char* name) { begin(name); }
  MarkedRange(const MarkedRange&) = delete;
  MarkedRange& operator=(const MarkedRange&) = delete;
  ~MarkedRange() { end(); }

 private:
  static void begin(const char* name);
  static void end();
};

}  // namespace lockstep

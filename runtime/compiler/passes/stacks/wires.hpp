#pragma once

#include <algorithm>
#include <vector>

#include "kernels/joined/joined.hpp"
#include "runtime/compiler/graph/kernel_graph.hpp"

namespace lockstep {

// The buffers of a joined kernel. Outputs are told first, since a part may also read them.
class Wires {
 public:
  void add_output(Buffer value) { outputs_.push_back(value); }

  // Makes `value` the next buffer of a part. Outputs are numbered apart until node() knows how many inputs there are.
  void join(Wiring& wiring, Buffer value) {
    const auto output = std::ranges::find(outputs_, value);
    if (output == outputs_.end() && std::ranges::count(inputs_, value) == 0) inputs_.push_back(value);
    const auto index = output == outputs_.end() ? std::ranges::find(inputs_, value) - inputs_.begin()
                                                : kFirstOutput + (output - outputs_.begin());
    wiring.wires[wiring.count++] = {static_cast<int>(index), 0, 0};
  }

  Node node(const std::string& description, const KernelSource& frame, std::vector<Part> parts) const {
    for (Part& part : parts) {
      for (Wiring::Wire& wire : part.wiring.wires) {
        if (wire.buffer >= kFirstOutput) wire.buffer += static_cast<int>(inputs_.size()) - kFirstOutput;
      }
    }
    return {gpu_only(joined(frame, parts), description), inputs_, outputs_};
  }

 private:
  static constexpr int kFirstOutput = Buffers::kLimit;
  std::vector<Buffer> inputs_, outputs_;
};

}  // namespace lockstep

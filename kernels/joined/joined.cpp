#include "kernels/joined/joined.hpp"

#include <fmt/format.h>

namespace lockstep {
namespace {

std::string spelled(const std::string& type, std::vector<unsigned> words) {
  while (words.size() > 1 && words.back() == 0) words.pop_back();
  return fmt::format("Spelled<{},{}U>", type, fmt::join(words, "U,"));
}

}  // namespace

KernelSource joined(KernelSource frame, const std::vector<Part>& parts) {
  std::vector<std::string> stages;
  stages.reserve(parts.size());
  for (const Part& part : parts)
    stages.push_back(
        fmt::format("Stage<{},{}>", spelled("Wiring", words_of(part.wiring)), spelled(part.type, part.words)));
  frame.parts = fmt::format("<{}>", fmt::join(stages, ","));
  return frame;
}

}  // namespace lockstep

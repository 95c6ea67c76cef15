#pragma once

#include <string>
#include <vector>

#include "kernels/core/portable.hpp"
#include "kernels/joined/bodies.cuh"

namespace lockstep {

// One body of a joined kernel.
struct Part {
  std::string type;  // as C++ spells it
  std::vector<unsigned> words;
  Wiring wiring{};
  int items = 0, team_size = 1;  // of a portable body

  static Part of(const PortableBody& body) {
    return {"WithinWarp<" + body.name + ">", body.words, {}, body.items, body.team.within_warp().size};
  }
  template <class Body>
  static Part of(const Body& body) {
    return {Body::kPart, words_of(body)};
  }
};

// A kernel of bodies.cuh with its parts.
KernelSource joined(KernelSource frame, const std::vector<Part>& parts);

}  // namespace lockstep

#include "kernels/core/marked_range.hpp"

#include <nvtx3/nvToolsExt.h>

namespace lockstep {

void MarkedRange::begin(const char* name) { nvtxRangePushA(name); }
void MarkedRange::end() { nvtxRangePop(); }

}  // namespace lockstep

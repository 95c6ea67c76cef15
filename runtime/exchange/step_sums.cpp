#include "runtime/exchange/step_sums.hpp"

#include "runtime/compiler/graph/maps.hpp"

namespace lockstep {

void StepSums::add_gradient(const Parameter& parameter, Buffer gradient, MicroBatch which) {
  add(gradient, gradient_of(parameter), which);
}

void StepSums::add_totals(Buffer totals, MicroBatch which) { add(totals, this->totals(), which); }

void StepSums::add(Buffer part, const Bucket& run, MicroBatch which) {
  sums_->bytes = so_far_->bytes = totals().end * sizeof(float);
  KernelGraph& graph = part.graph();
  const size_t offset = run.begin * sizeof(float);
  if (which != MicroBatch::only) {
    const bool is_last = which == MicroBatch::last;
    const Buffer so_far = graph.persistent(part.spec(), so_far_, offset);
    const Buffer sum = emit::add(so_far, part);
    emit::assign(is_last ? graph.persistent(part.spec(), sums_, offset) : so_far, sum);
    if (is_last) emit::assign(so_far, emit::full(graph, part.spec(), 0));
  } else if (graph.storage(part).is_persistent()) {
    emit::assign(graph.persistent(part.spec(), sums_, offset), part);
  } else {
    graph.storage(part).place = {sums_, offset, graph.storage(part).bytes()};  // its kernel writes straight there
    graph.storage(part).is_free_until_written = true;
  }
}

}  // namespace lockstep

#include "runtime/inference/output_ring.hpp"

#include "runtime/compiler/graph/maps.hpp"

namespace lockstep {

void OutputRing::tap(Buffer values) {
  batches_.push_back(values.spec());
  output_->bytes = widest().bytes();
  ring_.bytes = in_slot_.size() * output_->bytes;
  emit::assign(values.graph().persistent(values.spec(), output_), values);
}

void OutputRing::copy_out(size_t slot, size_t width_index) {
  in_slot_[slot] = &batches_[width_index];
  device_.stream(Lane::compute)
      .copy(ring_.data(device_) + slot * output_->bytes, output_->data(device_), in_slot_[slot]->bytes());
}

void OutputRing::take(size_t slot, std::vector<float>& outputs) {
  const Spec* batch = std::exchange(in_slot_[slot], nullptr);
  if (batch == nullptr) return;
  const Layout layout = batch->layout();
  const int64_t runs = layout.rows == widest().rows() ? 1 : batch->shape[0];
  const int64_t rows_each = layout.rows / runs, rows_at_once = layout.pitch == layout.cols ? rows_each : 1;
  const auto* row = reinterpret_cast<const float*>(ring_.memory.get() + slot * output_->bytes);
  for (int64_t run = 0; run < runs; ++run) {
    const size_t end = outputs.size() + element_count(widest().shape) / runs;
    for (int64_t done = 0; done < rows_each; done += rows_at_once, row += rows_at_once * layout.pitch)
      outputs.insert(outputs.end(), row, row + rows_at_once * layout.cols);
    outputs.resize(end);
  }
}

}  // namespace lockstep

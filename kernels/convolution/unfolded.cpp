#include "kernels/convolution/unfolded.hpp"

#include "kernels/convolution/unfold.cuh"
#include "kernels/core/portable.hpp"
#include "kernels/core/spec.hpp"

namespace lockstep {

MatmulProblem product_of(const ConvolutionProblem& p) {
  const int pixels = p.batch * p.window.height.output() * p.window.width.output();
  const int terms = p.window.taps() * (p.channels / p.groups);
  const int filters = p.filters / p.groups;
  const auto operand = [&](int pitch, int64_t group_stride) {
    return MatmulOperand{pitch, false, p.groups > 1 ? group_stride : 0};
  };
  const auto transposed = [](MatmulOperand given) { return MatmulOperand{given.pitch, true, given.group_stride}; };
  const MatmulOperand patches = operand(p.groups * terms, terms);
  const MatmulOperand filter = operand(terms, int64_t{filters} * terms);
  const MatmulOperand output = operand(p.filters, filters);
  MatmulProblem product{pixels, filters, terms, patches, transposed(filter), output};
  if (p.result == ConvolutionResult::image) product = {pixels, terms, filters, output, filter, patches};
  if (p.result == ConvolutionResult::filter) product = {filters, terms, pixels, transposed(output), patches, filter};
  product.input_type = product.output_type = p.type;
  product.groups = p.groups;
  return product;
}

Kernel prepare_unfolded(Device& device, const ConvolutionProblem& p) {
  const auto& [height, width] = p.window;
  const Spec image{p.type, {p.batch, height.input, width.input, p.channels}};
  const Spec patches{p.type, {p.batch, height.output(), width.output(), int64_t{p.window.taps()} * p.channels}};
  patches.check_size();
  const PatchGeometry geometry{p.window, image.layout(), patches.layout(), p.channels / p.groups};
  const Kernel copy = p.result == ConvolutionResult::image ? prepare_portable(device, Fold{geometry})
                                                           : prepare_portable(device, Unfold{geometry});
  const Kernel product = device.prepare(product_of(p));
  const auto patch_bytes = round_up<size_t>(patches.bytes(), 256);
  const auto run = [copy, product, patch_bytes, result = p.result](const Call& call) {
    const auto on = [&](void* first, void* second, void* third = nullptr) {
      return Call{{{first, second, third}}, static_cast<std::byte*>(call.scratch) + patch_bytes, call.stream};
    };
    void* const* given = call.buffers.at;
    if (result == ConvolutionResult::image) {
      product.run(on(given[1], given[0], call.scratch));
      return copy.run(on(call.scratch, given[2]));
    }
    copy.run(on(given[0], call.scratch));
    product.run(result == ConvolutionResult::output ? on(call.scratch, given[1], given[2])
                                                    : on(given[1], call.scratch, given[2]));
  };
  return {run, patch_bytes + product.scratch_bytes, copy.load};
}

}  // namespace lockstep

#include "layers/ops/reshape.hpp"

#include "kernels/core/error.hpp"
#include "kernels/core/portable.hpp"
#include "kernels/reshape/reshape.cuh"
#include "layers/graph/gradients.hpp"

namespace lockstep {
namespace {

Value rearranged(Value x, const Shape& shape, int outer, int inner) {
  if (element_count(shape) != element_count(x.shape()))
    refuse("cannot reshape {} to {}", to_text(x.shape()), to_text(shape));
  const Spec result{x.type(), shape};
  const Value y = x.graph().compute(portable(Rearrange{x.layout(), result.layout(), outer, inner}), {x}, result);
  return with_gradient(x, y, [x, dy_outer = inner, dy_inner = outer](Value dy) {
    return rearranged(dy, x.shape(), dy_outer, dy_inner);
  });
}

Value shifted(Value x, int shift, int cols) {
  const Spec result = x.spec().with_cols(cols);
  const Value y = x.graph().compute(portable(PlaceColumns{result.layout(), 1, {{x.layout(), -shift}}}), {x}, result);
  return with_gradient(x, y, [=](Value dy) { return shifted(dy, -shift, x.cols()); });
}

}  // namespace

Value reshape(Value x, const Shape& shape) { return x.shape() == shape ? x : rearranged(x, shape, 1, 1); }

Value channels_first(Value image, const Shape& shape) {
  return rearranged(image, shape, static_cast<int>(image.rows() / image.shape()[0]), image.cols());
}

Value slice_columns(Value x, int first, int count) {
  if (first < 0 || count < 1 || first + count > x.cols())
    refuse("cannot take {} columns from column {} of shape {}", count, first, to_text(x.shape()));
  return shifted(x, first, count);
}

Value concatenate_columns(Value left, Value right) {
  if (left.spec().with_cols(1).shape != right.spec().with_cols(1).shape) {
    refuse("cannot concatenate shapes {} and {}", to_text(left.shape()), to_text(right.shape()));
  }
  Graph& graph = left.graph();
  const Spec result = left.spec()
                          .with_cols(left.cols() + right.cols())
                          .with_type(left.type() == right.type() ? left.type() : DType::f32);
  const Value y =
      graph.compute(portable(PlaceColumns{result.layout(), 2, {{left.layout(), 0}, {right.layout(), left.cols()}}}),
                    {left, right}, result);
  graph.define_gradient({left, right}, {y}, [=](Gradients& gradients) {
    gradients.add(left, [&] { return shifted(gradients.of(y), 0, left.cols()); });
    gradients.add(right, [&] { return shifted(gradients.of(y), left.cols(), right.cols()); });
  });
  return y;
}

}  // namespace lockstep

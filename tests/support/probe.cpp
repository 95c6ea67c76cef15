#include "tests/support/probe.hpp"

#include <algorithm>
#include <iterator>

#include "kernels/batch/cursor.cuh"
#include "runtime/compiler/graph/gradients.hpp"
#include "runtime/compiler/graph/maps.hpp"
#include "runtime/compiler/passes/passes.hpp"

namespace lockstep::test {
namespace {

std::vector<float> shuffled_grid(int count, float bound, unsigned seed) {
  const int middle = count / 2;
  std::vector<float> values(count);
  for (int i = 0; i < count; ++i)
    values[i] =
        (static_cast<float>(permuted(i, count, seed, 0) - middle) + 0.5F) * 2 * bound / static_cast<float>(count);
  return values;
}

Target target_for(const Backend& backend, const ProbeOptions& options) {
  Target target{backend.type, backend.device, true, options.persistent ? backend.rank().device->gpu() : GpuTraits{}};
  if (!options.fused)
    std::ranges::copy(pass_names(), std::inserter(target.skipped_passes, target.skipped_passes.end()));
  return target;
}

// The flat buffer of weights or gradients as one row.
Layout flat_layout(const Parameters& parameters, DType type) {
  return Spec{type, {static_cast<int64_t>(parameters.floats(Bank::trainable))}}.layout();
}

}  // namespace

Probe::Probe(const Backend& backend, const Trace& trace, const ProbeOptions& options)
    : device_(*backend.rank().device),
      kernels_(target_for(backend, options)),
      cursor_(make_region(sizeof(Cursor))),
      lower_(kernels_, {parameters_, kernels_.opaque(cursor_)}),
      trace_{lower_.graph()} {
  const Value result = trace(*this);
  const Spec output = result.spec().with_type(DType::f32);
  output_layout_ = output.layout();
  output_->bytes = output.bytes();
  emit::assign(kernels_.persistent(output, output_), lower_(result));

  projection_ = shuffled_grid(static_cast<int>(element_count(output.shape)), 1, 0);
  for (float& factor : projection_) factor += 0.3F;  // with a mean of 0, a lone bias would have no gradient
  gradients_->bytes = parameters_.raw().f32->bytes;
  Gradients::derive({lower_(result * constant(output, projection_))}, [&](Buffer parameter, Buffer gradient) {
    emit::assign(kernels_.persistent(parameter.spec(), gradients_, kernels_.storage(parameter).place.offset), gradient);
  });

  const auto batch = static_cast<int>(output.shape[0]);
  const Cursor cursor{Sharding::of(batch, batch, 0, 1, 0, false, options.seed), options.step};
  device_.copy_now(cursor_->data(device_), &cursor, sizeof(cursor));
  program_ = std::make_unique<Program>(kernels_, device_, make_region(0));
  program_->load();
  program_->capture();
}

Value Probe::input(const Shape& shape) {
  const Value stored = Scope(trace_).parameter(fmt::format("input{}", inputs_++), shape, Initializer::uniform(1));
  // Through a product, so that operations see it as they see any layer's output, not as a parameter.
  return cast(stored * 1, kernels_.compute_type());
}

Value Probe::constant(const Spec& spec, const std::vector<float>& values) {
  const auto region = make_region(spec.bytes());
  upload(*region, spec.layout(), values);
  return lower_.input(kernels_.persistent(spec, region));
}

Value Probe::apply(const Layer& layer, const Flow& flow, const std::string& name) {
  return Scope(trace_).apply(layer, name, flow).values;
}

NamedTensors Probe::point() const {
  NamedTensors values;
  unsigned seed = 0;
  for (const Parameter& parameter : parameters_.all()) {
    const auto count = static_cast<int>(element_count(parameter.shape));
    values[parameter.name] = {parameter.shape, shuffled_grid(count, parameter.initializer.scale, ++seed)};
  }
  return values;
}

Reading Probe::run(const NamedTensors& values) {
  std::vector<float> flat(parameters_.floats(Bank::trainable));
  for (const Parameter& parameter : parameters_.all()) parameter.pack(values.at(parameter.name).values, flat);
  upload(*parameters_.raw().f32, flat_layout(parameters_, DType::f32), flat);
  const std::vector copied(flat.begin() + static_cast<ptrdiff_t>(parameters_.copies_begin()), flat.end());
  if (kernels_.compute_type() == DType::bf16 && !copied.empty())
    upload(*parameters_.raw().bf16, Spec{DType::bf16, {std::ssize(copied)}}.layout(), copied);
  program_->launch();

  Reading reading{download(*output_, output_layout_), 0, {}};
  for (size_t i = 0; i < projection_.size(); ++i) reading.objective += double{projection_[i]} * reading.output[i];
  flat = download(*gradients_, flat_layout(parameters_, DType::f32));
  for (const Parameter& parameter : parameters_.all())
    reading.gradients[parameter.name] = {parameter.shape, parameter.unpack(flat)};
  return reading;
}

void Probe::upload(Region& region, const Layout& layout, const std::vector<float>& values) {
  std::vector<std::byte> bytes(region.bytes);
  for (int i = 0; i < layout.rows * layout.cols; ++i)
    layout.store(bytes.data(), i / layout.cols, i % layout.cols, values.at(i));
  device_.copy_now(region.data(device_), bytes.data(), bytes.size());
}

std::vector<float> Probe::download(Region& region, const Layout& layout) {
  std::vector<std::byte> bytes(region.bytes);
  device_.copy_now(bytes.data(), region.data(device_), bytes.size());
  std::vector<float> values(static_cast<size_t>(layout.rows) * layout.cols);
  for (int i = 0; i < std::ssize(values); ++i) values[i] = layout.load(bytes.data(), i / layout.cols, i % layout.cols);
  return values;
}

}  // namespace lockstep::test

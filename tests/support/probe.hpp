// Runs a piece of a graph forward and backward, outside any job.
#pragma once

#include <lockstep/lockstep.hpp>

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/compiler/lowering/lowering.hpp"
#include "tests/support/backend.hpp"

namespace lockstep::test {

struct ProbeOptions {
  bool fused = true;  // false skips every pass
  int step = 0;
  unsigned seed = 0;
  bool persistent = true;  // whether a GPU may take its persistent recurrent kernels
};

struct Reading {
  std::vector<float> output;
  double objective = 0;    // the sum of the output's elements, each times its Probe::projection()
  NamedTensors gradients;  // of the objective
};

class Probe {
 public:
  using Trace = std::function<Value(Probe&)>;
  Probe(const Backend& backend, const Trace& trace, const ProbeOptions& options = {});

  // For the trace: a value in the compute type to differentiate by, named input0, input1 and so on.
  Value input(const Shape& shape);
  // For the trace: a value without a gradient.
  Value constant(const Spec& spec, const std::vector<float>& values);
  // For the trace: layers of one name share their parameters.
  Value apply(const Layer& layer, const Flow& flow, const std::string& name = "layer");
  Value apply(const Layer& layer, const Shape& input_shape) { return apply(layer, Flow{input(input_shape)}); }

  // For every input and parameter, evenly spaced values without 0, shuffled: no ties, and none on a ReLU's kink.
  NamedTensors point() const;
  const std::vector<float>& projection() const { return projection_; }
  size_t kernels() const { return program_->tasks().size(); }
  const std::vector<Task>& tasks() const { return program_->tasks(); }
  Scope scope() { return Scope(trace_); }

  Reading run(const NamedTensors& values);
  Reading run() { return run(point()); }

 private:
  void upload(Region& region, const Layout& layout, const std::vector<float>& values);
  std::vector<float> download(Region& region, const Layout& layout);

  Device& device_;
  KernelGraph kernels_;
  Parameters parameters_;
  std::shared_ptr<Region> cursor_, output_ = make_region(0), gradients_ = make_region(0);
  Lowering lower_;
  ModelTrace trace_;
  Layout output_layout_{};
  std::vector<float> projection_;
  int inputs_ = 0;
  std::unique_ptr<Program> program_;
};

}  // namespace lockstep::test

#pragma once

#include "layers/ops/state.hpp"
#include "runtime/replica/pass.hpp"

namespace lockstep {

// A model's operations on one example of a set. It takes no device, and so answers questions before a job is planned.
struct ExampleTrace {
  ExampleTrace(const Layer& model, const DataSet& set) {
    const Spec batch = input_batch(model, set, 1, DType::f32);
    const Value lengths = batch.shape.size() == 3 ? graph_input(graph, "lengths", {DType::i32, {1, 1}}) : Value{};
    output = model.forward(Scope(trace), {graph_input(graph, "input", batch), lengths});
  }

  Graph graph{{DType::f32, false}};
  ModelTrace trace{graph};
  Flow output;
};

}  // namespace lockstep

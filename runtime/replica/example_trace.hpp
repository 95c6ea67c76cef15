#pragma once

#include <set>
#include <string>
#include <vector>

#include "runtime/job/job.hpp"

namespace lockstep {

// A batch of that input of the set as the model takes it. Refuses a shape that no model of its kind takes.
Spec input_batch(const Layer& model, const DataSet& set, const std::string& input, int slots, DType type);

// One example of zeros for each input that the schema knows. `example` is the shape of an input without a name.
DataSet stand_in_set(const Schema& schema, const Shape& example);

// The operations that the values with those ids are made from, the latest first.
std::vector<const Operation*> operations_behind(const Graph& graph, std::set<int> ends);

// A model's operations on one example of a set. It takes no device, and so answers questions before a job is planned.
struct ExampleTrace {
  ExampleTrace(const Job& job, const DataSet& set);

  // That head's part of `set`, with the input whose steps its output has.
  DataSet part_for(const std::string& head, const DataSet& set) const;

  Graph graph{{DType::f32, false}};
  ModelTrace trace{graph};
  Flows inputs, outputs;
};

}  // namespace lockstep

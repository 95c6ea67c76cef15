#pragma once

#include "runtime/job/job.hpp"

namespace lockstep {

// What one head's targets are fitted to, and where the result is kept.
struct HeadData {
  HeadData(Job& whole, const Head& head)
      : job(whole),
        name(head.name),
        loss(head.loss),
        train(whole.train.of_head(head.name)),
        schema(whole.schema.of_head(head.name)) {}

  const Job& job;
  std::string name;
  Loss loss;
  DataSet train;
  Schema& schema;
};

}  // namespace lockstep

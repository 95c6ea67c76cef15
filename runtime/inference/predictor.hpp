#pragma once

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <span>

#include "runtime/compiler/program/program.hpp"
#include "runtime/data/loading/loader.hpp"
#include "runtime/inference/output_ring.hpp"
#include "runtime/replica/pass.hpp"

namespace lockstep {

// Computes the model's output for each example of a set, with the weights that the job starts from.
class Predictor {
 public:
  // Collective. Only the job's model, loss, settings and scaling matter; it must outlive the predictor.
  // With `losses`, the heads' outputs are followed by each example's loss, for the heads that `set` has targets for.
  Predictor(const Rank& rank, const Job& job, const DataSet& set, bool probabilities, bool losses = false);
  // Collective. With the present weights of a replica that has begun to train.
  Predictor(Replica& replica, const DataSet& set, bool probabilities);

  // Of the output of the job's head with that index. The number of examples comes first.
  const Shape& shape(size_t head = 0) const { return outputs_.at(head).shape; }
  // The valid steps of that output, if an input's lengths give them.
  const ColumnPtr& lengths(size_t head) const { return outputs_.at(head).lengths; }
  const Names& heads_with_losses() const { return heads_with_losses_; }
  // Collective. Hands the root whole examples of each head, in input order. Padded steps are 0, and
  // blank examples NaN.
  // All ranks throw if `wants_stop` says yes on any.
  using Rows = std::span<const float>;
  void run_heads(const std::function<void(const std::vector<Rows>&)>& take, int passes = 1,
                 const std::function<bool()>& wants_stop = {});
  // The same for a job with one head.
  void run(const std::function<void(Rows)>& take, int passes = 1, const std::function<bool()>& wants_stop = {});

  const DataRules& rules() const { return rules_; }
  const Sharding& sharding() const { return loader_->sharding(); }
  const Parameters& parameters() const { return replica_.parameters; }
  size_t device_bytes() const;

 private:
  // The device computes so many micro-batches ahead of the host, which reads them from a ring.
  static constexpr int kAhead = 4;

  struct Output {
    Shape shape;
    OutputRing ring;
    std::vector<float> share{};  // this rank's part of the present batch
    ColumnPtr lengths{};
  };

  void plan(const DataSet& set, bool probabilities, bool losses);
  void launch(int64_t turn);

  std::unique_ptr<Replica> own_replica_;  // or null
  Replica& replica_;
  DataRules rules_;
  std::unique_ptr<Loader> loader_;
  std::deque<Output> outputs_;
  ColumnPtr blank_;  // of the set
  Names heads_with_losses_;
  std::array<std::unique_ptr<Event>, kAhead> copied_;
  std::unique_ptr<Program> program_;
};

}  // namespace lockstep

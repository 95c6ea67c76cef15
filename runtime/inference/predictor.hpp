#pragma once

#include <array>
#include <filesystem>
#include <functional>
#include <memory>
#include <span>

#include "runtime/compiler/program/program.hpp"
#include "runtime/data/loading/loader.hpp"
#include "runtime/formats/arrays/row_writer.hpp"
#include "runtime/inference/output_ring.hpp"
#include "runtime/replica/pass.hpp"

namespace lockstep {

// Computes the model's output for each example of a set, with the weights that the job starts from.
class Predictor {
 public:
  // Collective. Only the job's model, loss, settings and scaling matter; it must outlive the predictor.
  Predictor(const Rank& rank, const Job& job, const DataSet& set, bool probabilities);
  // Collective. With the present weights of a replica that has begun to train.
  Predictor(Replica& replica, const DataSet& set, bool probabilities);

  // The number of examples first.
  const Shape& shape() const { return shape_; }
  // Collective. Hands the root whole examples, in input order. Padded steps are 0.
  // All ranks throw if `wants_stop` says yes on any.
  void run(const std::function<void(std::span<const float>)>& take, int passes = 1,
           const std::function<bool()>& wants_stop = {});

  const DataRules& rules() const { return rules_; }
  const Sharding& sharding() const { return loader_->sharding(); }
  const Parameters& parameters() const { return replica_.parameters; }
  size_t device_bytes() const;

 private:
  // The device computes so many micro-batches ahead of the host, which reads them from a ring.
  static constexpr int kAhead = 4;

  void plan(const DataSet& set, bool probabilities);
  void launch(int64_t turn);

  std::unique_ptr<Replica> own_replica_;  // or null
  Replica& replica_;
  DataRules rules_;
  std::unique_ptr<Loader> loader_;
  Shape shape_;
  OutputRing ring_{replica_.device(), kAhead};
  std::array<std::unique_ptr<Event>, kAhead> copied_;
  std::unique_ptr<Program> program_;
};

// Collective. Writes those outputs to a .npy or .csv file. The latter also names image files.
void predict(const Rank& rank, const Job& job, const DataSet& set, const std::filesystem::path& output,
             bool probabilities = false, KeptColumns kept = {}, const std::function<bool()>& wants_stop = {});

}  // namespace lockstep

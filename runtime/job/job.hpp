#pragma once

#include <array>
#include <filesystem>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "comm/collectives/link.hpp"
#include "comm/world/watchdog.hpp"
#include "kernels/batch/augmentation.cuh"
#include "kernels/math/optimizer.cuh"
#include "kernels/math/schedule.cuh"
#include "layers/catalog/losses.hpp"
#include "layers/model/layer.hpp"
#include "runtime/compiler/store/patterns.hpp"
#include "runtime/data/columns/data_set.hpp"
#include "runtime/data/schema/source.hpp"
#include "runtime/data/text/corpus.hpp"
#include "runtime/formats/models/checkpoint.hpp"

namespace lockstep {

constexpr int64_t kMostSteps = kLargestCount;

enum class Precision { automatic, fp32, bf16 };

struct EarlyStop {
  int patience = 0;  // the run ends after so many validations without a new best
  std::string metric = "valid_loss";
};

// Tensors with rates of their own. What is not given is the optimizer's.
struct OptimizerGroup {
  Patterns match{};
  std::optional<float> lr{}, weight_decay{};
};

// In the order of their enums.
inline constexpr std::array kOptimizerNames{"sgd", "adam", "adamw", "rmsprop", "adagrad", "adadelta"};
inline constexpr std::array kScheduleNames{"constant", "cosine", "linear", "exponential", "plateau", "wsd"};

// The `train` section of a job file; docs/job-file.md gives the meaning of each key.
struct TrainSettings {
  int batch = 0;
  int epochs = 0, steps = 0;  // one of the two
  unsigned seed = 0;
  std::optional<bool> shuffle{};  // by default, unless the model is stateful
  Precision precision = Precision::automatic;
  int micro_batch = 0;
  bool recompute = false;
  float clip_norm = 0;
  std::filesystem::path init_file{};  // weights, a checkpoint or a run folder
  std::optional<Initializer> init{};  // for all parameters, in place of each layer's own
  Patterns fresh{};                   // tensors that are drawn in spite of `init_file`
  Patterns freeze{};                  // tensors that never change
  float ema = 0;                      // the decay of an average of the weights; 0 keeps none
  int log_every = 50;
  float bucket_mb = 0;       // 0: from the layers' costs and the link
  bool stream_data = false;  // stream even a data set that would fit on the device
  int checkpoint_every = 0;  // steps; 0 goes by the clock
  float timeout = kDefaultTimeout;
  std::optional<EarlyStop> early_stop{};
  std::optional<Link> link{};  // by default, the usual one for the device and the hosts
  bool overlap = true, shard_optimizer = false, bf16_gradients = false, touched_rows = true;
  int spare_multiprocessors = kLinkMultiprocessors;
  int valid_every = 0;                 // steps; 0 validates only at the ends of epochs
  std::filesystem::path trace_file{};  // from --trace
  std::set<std::string> skip_passes{};
};

struct Job {
  DataSet train{}, valid{}, test{};
  Layer model{};
  Loss loss{};
  Optimizer optimizer{};
  std::vector<OptimizerGroup> optimizer_groups{};  // the first match counts
  Schedule schedule{};
  TrainSettings settings{};
  std::shared_ptr<const Vocabulary> vocabulary{};  // for a text corpus
  std::string text{};     // the job as a file, which the run folder keeps; empty for a job made in C++
  Facts layer_options{};  // as the file gives them, so that a run does not resume with others
  Schema schema{};
  Missing missing{};
  Augmentation augmentation{};  // of the training examples
  std::vector<Head> heads{};    // in place of `loss`

  // The heads, or else one with the empty name for `loss`.
  std::vector<Head> all_heads() const { return heads.empty() ? std::vector<Head>{{"", loss}} : heads; }
  Names head_names() const { return names_of_parts(heads); }

  // The figure that says which epoch was the best.
  std::string watched_metric() const {
    return settings.early_stop ? settings.early_stop->metric : valid ? "valid_loss" : "loss";
  }

  // Whether the run's result is the weights of its best epoch, and not its last ones.
  bool keeps_best() const { return settings.early_stop && schema.format > 1; }

  // Whether a model trained on examples of shape `trained` takes those of shape `given`.
  bool accepts(Shape given, Shape trained, const std::string& input = "") const {
    for (Shape* shape : {&given, &trained}) {
      if (shape->empty()) *shape = {1};
      if (shape->size() == (model.takes_tokens(input) ? 1 : 2)) shape->front() = 0;  // sequences may have any width
    }
    return given == trained;
  }
};

}  // namespace lockstep

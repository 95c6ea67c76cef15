// Layers for sequences.
#pragma once

#include <optional>
#include <vector>

#include "layers/model/layer.hpp"
#include "layers/ops/recurrence.hpp"

namespace lockstep::nn {

// Refuses any other batch.
void expect_sequence(const Flow& flow);

struct EmbeddingOptions {
  int vocab = 0, units = 0;
};
Layer embedding(const EmbeddingOptions& options);

// These pool each sequence's valid steps, and give zeros for an empty one.
Layer sequence_mean();
Layer sequence_sum();
Layer sequence_max();
Layer sequence_first();
// A mean that is weighted by the softmax of a learned score of each step.
Layer attention_pool();

struct Conv1dOptions {
  int channels = 0, kernel = 0;
  int stride = 1, padding = 0, dilation = 1, groups = 1;
  bool bias = true;
};
// Along the steps. Each sequence gives what its valid steps alone would, and none if the window does not fit those.
Layer conv1d(const Conv1dOptions& options);

struct RecurrentOptions {
  CellKind cell = CellKind::lstm;
  int units = 0, layers = 1;
  bool bidirectional = false;
  float dropout = 0;  // between layers
  bool last_only = false;
  bool stateful = false;  // each batch starts from the last one's final state, and each epoch from zeros
  Activation activation = Activation::tanh, gate_activation = Activation::sigmoid;
  std::optional<float> forget_bias{};  // lstm: the forget gate's initial bias
  bool update_weighs_new = false;      // gru
};
Layer recurrent(const RecurrentOptions& options);

// For layers of your own. States are listed by layer, then by direction; an empty list means zeros.
using States = std::vector<State>;

struct Recurred {
  Flow sequence;
  States last;
};

// The stack of `options` over a whole sequence. Its parameters lie in `scope`; `last_only` and `stateful` are ignored.
Recurred recur(const Scope& scope, const RecurrentOptions& options, const Flow& input, const States& first = {});

// The same for the single step x [batch, features]. The top layer's output is the last state's `h`.
States recur_once(const Scope& scope, const RecurrentOptions& options, Value x, const States& states);

// Zeroes the states of the examples where `keep` [batch, 1] is 0.
States reset_unless(Value keep, States states);

}  // namespace lockstep::nn

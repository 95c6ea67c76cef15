# Each case is a job file without its `data`; `draw` says what random data to make for it.
# Example counts leave a last batch that is short, often shorter than the number of ranks.

dense-mse-weighted:
  draw: {examples: 49, shape: [7], target_shape: [3], weights: positive}
  model: [dense: {units: 19}, tanh, dense: {units: 3}]
  loss: mse
  optimizer: {sgd: {lr: 0.1}}
  train: {batch: 16}
dense-binary-negative-weights:
  draw: {examples: 67, shape: [28], classes: 2, weights: signed}
  model: [dense: {units: 33}, silu, dense: {units: 8, bias: false}, sigmoid, dense: {units: 1}]
  loss: sigmoid_cross_entropy
  optimizer: {sgd: {lr: 0.2, momentum: 0.9, nesterov: true, weight_decay: 0.01}}
  train: {batch: 32}
dense-multilabel-by-weight:
  draw: {examples: 46, shape: [5], target_shape: [4], weights: positive}
  model: [dense: {units: 12}, gelu, dense: {units: 4}]
  loss: {sigmoid_cross_entropy: {normalize: weight}}
  optimizer: {adamw: {lr: 0.01, weight_decay: 0.1}}
  train: {batch: 15}
dense-soft-labels:
  draw: {examples: 40, shape: [9], target_shape: [6], soft: true, weights: positive}
  model: [dense: {units: 16}, leaky_relu, dense: {units: 6}]
  loss: softmax_cross_entropy
  optimizer: {adam: {lr: 0.01, betas: [0.8, 0.95], weight_decay: 0.01}}
  train: {batch: 13}
dense-clipped-accumulated:
  draw: {examples: 71, shape: [11], classes: 5, weights: signed}
  model: [dense: {units: 24}, relu, dense: {units: 5}]
  loss: softmax_cross_entropy
  optimizer: {sgd: {lr: 1.0}}
  train: {batch: 32, micro_batch: 5, clip_norm: 0.05}
dense-softmax-rmsprop:
  draw: {examples: 33, shape: [6], target_shape: [4], soft: true}
  model: [dense: {units: 4}, softmax]
  loss: mse
  optimizer: {rmsprop: {lr: 0.005, momentum: 0.5}}
  train: {batch: 16}
dense-log-softmax-adagrad:
  draw: {examples: 33, shape: [6], target_shape: [4]}
  model: [dense: {units: 4}, log_softmax]
  loss: mse
  optimizer: {adagrad: {lr: 0.05}}
  train: {batch: 16}
dense-adadelta:
  draw: {examples: 33, shape: [6], target_shape: [1]}
  model: [dense: {units: 10}, tanh, dense: {units: 1}]
  loss: mse
  optimizer: {adadelta: {lr: 1.0}}
  train: {batch: 16}

optimizer-sgd-dampening:
  <<: &small-regression
    draw: {examples: 33, shape: [6], target_shape: [2]}
    model: [dense: {units: 5}, tanh, dense: {units: 2}]
    loss: mse
    train: {batch: 8}
  optimizer: {sgd: {lr: 0.1, momentum: 0.8, dampening: 0.4}}
optimizer-adam-amsgrad:
  <<: *small-regression
  optimizer: {adam: {lr: 0.02, betas: [0.9, 0.5], amsgrad: true}}
optimizer-rmsprop-centered:
  <<: *small-regression
  optimizer: {rmsprop: {lr: 0.01, alpha: 0.8, eps: 0.001, momentum: 0.3, centered: true, weight_decay: 0.05}}
optimizer-adagrad-decay:
  <<: *small-regression
  optimizer: {adagrad: {lr: 0.1, lr_decay: 0.2, initial_accumulator_value: 0.05, weight_decay: 0.05}}
optimizer-adadelta-rho:
  <<: *small-regression
  optimizer: {adadelta: {lr: 0.7, rho: 0.6, eps: 0.0001, weight_decay: 0.05}}

conv-lenet:
  draw: {examples: 35, shape: [1, 16, 16], classes: 10}
  model: [conv2d: {channels: 6, kernel: 5}, tanh, max_pool: {kernel: 2}, conv2d: {channels: 10, kernel: 3}, relu,
          max_pool: {kernel: 2}, flatten, dense: {units: 10}]
  loss: softmax_cross_entropy
  optimizer: {sgd: {lr: 0.05, momentum: 0.9}}
  train: {batch: 16}
conv-strided-grouped-dilated:
  draw: {examples: 25, shape: [3, 13, 18], target_shape: [2], weights: positive}
  model: [conv2d: {channels: 8, kernel: [3, 5], stride: [1, 2], padding: [1, 2]}, silu,
          conv2d: {channels: 12, kernel: 3, dilation: 2, groups: 4, padding: 1, bias: false}, tanh,
          avg_pool: {kernel: 3, stride: 2, padding: 1}, max_pool: {kernel: 3, stride: 1, padding: 1},
          global_avg_pool, dense: {units: 2}]
  loss: mse
  optimizer: {sgd: {lr: 0.1}}
  train: {batch: 12}

seq-embedding-mean:
  draw: {examples: 41, shape: [9], vocab: 7, classes: 3, ragged: true}
  model: [embedding: {vocab: 7, units: 10}, dense: {units: 8}, tanh, sequence_mean, dense: {units: 3}]
  loss: softmax_cross_entropy
  optimizer: {sgd: {lr: 0.5}}
  train: {batch: 20}
seq-rnn-tanh:
  draw: {examples: 25, shape: [8, 5], target_shape: [8, 2]}
  model: [rnn: {units: 14, layers: 2}, dense: {units: 2}]
  loss: mse
  optimizer: {sgd: {lr: 0.2}}
  train: {batch: 12}
seq-rnn-relu-ragged:
  draw: {examples: 25, shape: [8, 5], classes: 2, ragged: true}
  model: [rnn: {units: 14, activation: relu, bidirectional: true, output: last}, dense: {units: 1}]
  loss: sigmoid_cross_entropy
  optimizer: {sgd: {lr: 0.2}}
  train: {batch: 12}
seq-lstm-tagger:
  draw: {examples: 37, shape: [11], vocab: 30, classes: 5, target_shape: [11], per_step: true, ragged: true, weights: positive}
  model: [embedding: {vocab: 30, units: 6}, lstm: {units: 17, layers: 2, bidirectional: true}, dense: {units: 5}]
  loss: softmax_cross_entropy
  optimizer: {sgd: {lr: 1.0, momentum: 0.5}}
  train: {batch: 18}
seq-lstm-stateful:
  draw: {examples: 24, valid: 18, shape: [5], vocab: 20, classes: 20, target_shape: [5]}
  model: [embedding: {vocab: 20, units: 12}, lstm: {units: 12, layers: 2, stateful: true}, dense: {units: 20}]
  loss: softmax_cross_entropy
  optimizer: {sgd: {lr: 2.0}}
  train: {batch: 6, clip_norm: 0.25}
seq-gru-reset-after:
  draw: {examples: 33, shape: [10, 4], classes: 3, ragged: true, weights: signed}
  model: [gru: {units: 20, layers: 2, bidirectional: true, output: last}, dense: {units: 3}]
  loss: softmax_cross_entropy
  optimizer: {sgd: {lr: 0.5}}
  train: {batch: 16}
seq-gru-reset-before:
  draw: {examples: 33, shape: [10, 4], target_shape: [10, 2], per_step: true, ragged: true}
  model: [gru: {units: 20, layers: 2, reset: before}, dense: {units: 2}]
  loss: mse
  optimizer: {sgd: {lr: 0.5}}
  train: {batch: 16}
seq-gru-paddle:
  draw: {examples: 33, shape: [4, 4], target_shape: [1]}
  model: [gru: {units: 9, reset: before, update: new, activation: sigmoid, gate_activation: tanh, output: last},
          dense: {units: 1}]
  loss: mse
  optimizer: {sgd: {lr: 0.01}}
  train: {batch: 16}

norm-batch-dense:
  draw: {examples: 41, shape: [6], classes: 3}
  model: [dense: {units: 10, bias: false}, batch_norm: {momentum: 0.3}, tanh, dense: {units: 3}]
  loss: softmax_cross_entropy
  optimizer: {sgd: {lr: 0.2}}
  train: {batch: 17}
norm-residual-conv:
  draw: {examples: 26, shape: [3, 10, 10], classes: 4}
  model:
    - conv2d: {channels: 8, kernel: 3, padding: 1, bias: false}
    - batch_norm
    - silu
    - residual: {body: [conv2d: {channels: 8, kernel: 3, padding: 1, bias: false}, batch_norm]}
    - relu
    - residual:
        body: [conv2d: {channels: 16, kernel: 3, stride: 2, padding: 1, bias: false}, batch_norm]
        shortcut: [conv2d: {channels: 16, kernel: 1, stride: 2, bias: false}, batch_norm]
    - silu
    - global_avg_pool
    - dense: {units: 4}
  loss: softmax_cross_entropy
  optimizer: {sgd: {lr: 0.05, momentum: 0.9}}
  train: {batch: 12, epochs: 1}
norm-stem-smoothed:
  draw: {examples: 26, shape: [3, 12, 12], classes: 4, weights: true}
  model:
    - conv2d: {channels: 8, kernel: 5, stride: 2, padding: 2, bias: false}
    - batch_norm: {eps: 0.01}
    - relu
    - max_pool: {kernel: 3, stride: 2, padding: 1}
    - residual: {body: [conv2d: {channels: 8, kernel: 1, bias: false}, batch_norm]}
    - relu
    - flatten
    - dense: {units: 4}
  loss: {softmax_cross_entropy: {label_smoothing: 0.2}}
  optimizer: {sgd: {lr: 0.05}}
  train: {batch: 16}

attention-causal:
  draw: {examples: 17, shape: [12], vocab: 19, classes: 19, target_shape: [12]}
  model:
    - embedding: {vocab: 19, units: 32}
    - positions: {steps: 12}
    - residual: {body: [layer_norm, attention: {heads: 2, causal: true}]}
    - residual: {body: [layer_norm, dense: {units: 64}, gelu, dense: {units: 32}]}
    - layer_norm
    - dense: {units: 19, bias: false}
  loss: softmax_cross_entropy
  optimizer: {sgd: {lr: 0.3}}
  train: {batch: 8}
attention-ragged-set:
  draw: {examples: 25, shape: [9, 5], classes: 2, ragged: true, weights: signed}
  model: [dense: {units: 32}, residual: {body: [layer_norm, attention: {heads: 4}]}, sequence_mean, dense: {units: 1}]
  loss: sigmoid_cross_entropy
  optimizer: {sgd: {lr: 0.2}}
  train: {batch: 12}

set-sum-huber:
  draw: {examples: 25, shape: [6, 4], target_shape: [2], ragged: true, weights: positive}
  model: [dense: {units: 9}, rms_norm, gelu: {exact: true}, sequence_sum, dense: {units: 2}]
  loss: {huber: {delta: 0.4}}
  optimizer: {sgd: {lr: 0.05}}
  train: {batch: 12}
set-max:
  draw: {examples: 25, shape: [7, 3], classes: 3, ragged: true}
  model: [dense: {units: 10}, residual: {body: [rms_norm: {eps: 0.1}, dense: {units: 10}]}, rms_norm, sequence_max, dense: {units: 3}]
  loss: softmax_cross_entropy
  optimizer: {sgd: {lr: 0.2}}
  train: {batch: 12}
set-attention-pool:
  draw: {examples: 25, shape: [7, 3], classes: 3, ragged: true}
  model: [dense: {units: 10}, group_norm: {groups: 2}, silu, attention_pool, dense: {units: 3}]
  loss: softmax_cross_entropy
  optimizer: {sgd: {lr: 0.5}}
  train: {batch: 12}
conv1d-tagger:
  draw: {examples: 25, shape: [9, 4], classes: 3, target_shape: [9], per_step: true, ragged: true}
  model: [dense: {units: 4}, conv1d: {channels: 6, kernel: 3, padding: 2, dilation: 2, groups: 2}, tanh, conv1d: {channels: 3, kernel: 3, padding: 1}]
  loss: softmax_cross_entropy
  optimizer: {sgd: {lr: 0.3}}
  train: {batch: 12}
conv1d-strided:
  draw: {examples: 29, shape: [11, 3], classes: 3, ragged: true}
  model:
    - conv1d: {channels: 8, kernel: 2, padding: 2, bias: false}
    - batch_norm
    - tanh
    - conv1d: {channels: 8, kernel: 6, stride: 3}
    - gru: {units: 4, bidirectional: true}
    - sequence_first
    - dense: {units: 3}
  loss: softmax_cross_entropy
  optimizer: {sgd: {lr: 0.3}}
  train: {batch: 12}
image-enlarged:
  draw: {examples: 13, shape: [2, 3, 4], classes: 3}
  model:
    - conv_transpose2d: {channels: 6, kernel: [3, 2], stride: 2, padding: [1, 0], output_padding: [1, 0], dilation: [1, 2], groups: 2}
    - group_norm: {groups: 3}
    - silu
    - upsample: {factor: [3, 2], mode: bilinear}
    - conv2d: {channels: 8, kernel: 3, stride: 3}
    - upsample: {factor: [1, 2]}
    - conv_transpose2d: {channels: 8, kernel: 2, stride: 2, bias: false}
    - group_norm: {groups: 2, eps: 0.1}
    - avg_pool: {kernel: 5}
    - flatten
    - dense: {units: 3}
  loss: softmax_cross_entropy
  optimizer: {sgd: {lr: 0.1}}
  train: {batch: 6}
image-patches:
  draw: {examples: 17, shape: [3, 4, 6], classes: 3}
  model:
    - patches: {size: [2, 3], units: 8}
    - positions: {steps: 4}
    - batch_norm
    - residual: {body: [layer_norm, attention: {heads: 1}]}
    - sequence_mean
    - dense: {units: 3}
  loss: softmax_cross_entropy
  optimizer: {sgd: {lr: 0.2}}
  train: {batch: 7}
image-group-norm-in-parts:
  draw: {examples: 5, valid: 3, shape: [1, 23, 24], classes: 3}
  model: [conv2d: {channels: 4, kernel: 3, padding: 1}, group_norm: {groups: 2}, gelu, avg_pool: {kernel: 11}, flatten, dense: {units: 3}]
  loss: softmax_cross_entropy
  optimizer: {sgd: {lr: 0.3}}
  train: {batch: 3}

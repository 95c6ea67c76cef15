model:
- embedding:
    vocab: 19
    units: 32
- positions:
    steps: 12
- residual:
    body:
    - layer_norm
    - attention:
        heads: 2
        causal: true
- residual:
    body:
    - layer_norm
    - dense:
        units: 64
    - gelu
    - dense:
        units: 32
- layer_norm
- dense:
    units: 19
    bias: false
loss: softmax_cross_entropy
optimizer:
  sgd:
    lr: 0.3
train:
  epochs: 2
  batch: 8
  shuffle: false
  log_every: 1
  precision: fp32
  init: init.safetensors
data:
  train:
    input: train_input.npy
    target: train_target.npy
  valid:
    input: valid_input.npy
    target: valid_target.npy

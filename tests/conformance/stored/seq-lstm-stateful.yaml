model:
- embedding:
    vocab: 20
    units: 12
- lstm:
    units: 12
    layers: 2
    stateful: true
- dense:
    units: 20
loss: softmax_cross_entropy
optimizer:
  sgd:
    lr: 2.0
train:
  epochs: 2
  batch: 6
  clip_norm: 0.25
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

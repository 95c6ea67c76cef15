model:
- gru:
    units: 20
    layers: 2
    bidirectional: true
    output: last
- dense:
    units: 3
loss: softmax_cross_entropy
optimizer:
  sgd:
    lr: 0.5
train:
  epochs: 2
  batch: 16
  shuffle: false
  log_every: 1
  precision: fp32
  init: init.safetensors
data:
  train:
    input: train_input.npy
    target: train_target.npy
    weight: train_weight.npy
    length: train_length.npy
  valid:
    input: valid_input.npy
    target: valid_target.npy
    weight: valid_weight.npy
    length: valid_length.npy

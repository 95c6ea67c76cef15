model:
- dense:
    units: 10
    bias: false
- batch_norm:
    momentum: 0.3
- tanh
- dense:
    units: 3
loss: softmax_cross_entropy
optimizer:
  sgd:
    lr: 0.2
train:
  epochs: 2
  batch: 17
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

model:
- conv2d:
    channels: 4
    kernel: 3
    padding: 1
- group_norm:
    groups: 2
- gelu
- avg_pool:
    kernel: 11
- flatten
- dense:
    units: 3
loss: softmax_cross_entropy
optimizer:
  sgd:
    lr: 0.3
train:
  epochs: 2
  batch: 3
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

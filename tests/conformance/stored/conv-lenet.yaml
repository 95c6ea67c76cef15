model:
- conv2d:
    channels: 6
    kernel: 5
- tanh
- max_pool:
    kernel: 2
- conv2d:
    channels: 10
    kernel: 3
- relu
- max_pool:
    kernel: 2
- flatten
- dense:
    units: 10
loss: softmax_cross_entropy
optimizer:
  sgd:
    lr: 0.05
    momentum: 0.9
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
  valid:
    input: valid_input.npy
    target: valid_target.npy

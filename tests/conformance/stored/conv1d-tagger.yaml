model:
- dense:
    units: 4
- conv1d:
    channels: 6
    kernel: 3
    padding: 2
    dilation: 2
    groups: 2
- tanh
- conv1d:
    channels: 3
    kernel: 3
    padding: 1
loss: softmax_cross_entropy
optimizer:
  sgd:
    lr: 0.3
train:
  epochs: 2
  batch: 12
  shuffle: false
  log_every: 1
  precision: fp32
  init: init.safetensors
data:
  train:
    input: train_input.npy
    target: train_target.npy
    length: train_length.npy
  valid:
    input: valid_input.npy
    target: valid_target.npy
    length: valid_length.npy

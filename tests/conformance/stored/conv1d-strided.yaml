model:
- conv1d:
    channels: 8
    kernel: 2
    padding: 2
    bias: false
- batch_norm
- tanh
- conv1d:
    channels: 8
    kernel: 6
    stride: 3
- gru:
    units: 4
    bidirectional: true
- sequence_first
- dense:
    units: 3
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

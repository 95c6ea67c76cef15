model:
- conv2d:
    channels: 8
    kernel: 5
    stride: 2
    padding: 2
    bias: false
- batch_norm:
    eps: 0.01
- relu
- max_pool:
    kernel: 3
    stride: 2
    padding: 1
- residual:
    body:
    - conv2d:
        channels: 8
        kernel: 1
        bias: false
    - batch_norm
- relu
- flatten
- dense:
    units: 4
loss:
  softmax_cross_entropy:
    label_smoothing: 0.2
optimizer:
  sgd:
    lr: 0.05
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
  valid:
    input: valid_input.npy
    target: valid_target.npy
    weight: valid_weight.npy

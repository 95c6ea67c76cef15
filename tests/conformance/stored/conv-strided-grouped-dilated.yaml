model:
- conv2d:
    channels: 8
    kernel:
    - 3
    - 5
    stride:
    - 1
    - 2
    padding:
    - 1
    - 2
- silu
- conv2d:
    channels: 12
    kernel: 3
    dilation: 2
    groups: 4
    padding: 1
    bias: false
- tanh
- avg_pool:
    kernel: 3
    stride: 2
    padding: 1
- max_pool:
    kernel: 3
    stride: 1
    padding: 1
- global_avg_pool
- dense:
    units: 2
loss: mse
optimizer:
  sgd:
    lr: 0.1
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
    weight: train_weight.npy
  valid:
    input: valid_input.npy
    target: valid_target.npy
    weight: valid_weight.npy

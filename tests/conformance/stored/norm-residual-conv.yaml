model:
- conv2d:
    channels: 8
    kernel: 3
    padding: 1
    bias: false
- batch_norm
- silu
- residual:
    body:
    - conv2d:
        channels: 8
        kernel: 3
        padding: 1
        bias: false
    - batch_norm
- relu
- residual:
    body:
    - conv2d:
        channels: 16
        kernel: 3
        stride: 2
        padding: 1
        bias: false
    - batch_norm
    shortcut:
    - conv2d:
        channels: 16
        kernel: 1
        stride: 2
        bias: false
    - batch_norm
- silu
- global_avg_pool
- dense:
    units: 4
loss: softmax_cross_entropy
optimizer:
  sgd:
    lr: 0.05
    momentum: 0.9
train:
  epochs: 1
  batch: 12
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

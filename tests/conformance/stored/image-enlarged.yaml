model:
- conv_transpose2d:
    channels: 6
    kernel:
    - 3
    - 2
    stride: 2
    padding:
    - 1
    - 0
    output_padding:
    - 1
    - 0
    dilation:
    - 1
    - 2
    groups: 2
- group_norm:
    groups: 3
- silu
- upsample:
    factor:
    - 3
    - 2
    mode: bilinear
- conv2d:
    channels: 8
    kernel: 3
    stride: 3
- upsample:
    factor:
    - 1
    - 2
- conv_transpose2d:
    channels: 8
    kernel: 2
    stride: 2
    bias: false
- group_norm:
    groups: 2
    eps: 0.1
- avg_pool:
    kernel: 5
- flatten
- dense:
    units: 3
loss: softmax_cross_entropy
optimizer:
  sgd:
    lr: 0.1
train:
  epochs: 2
  batch: 6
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

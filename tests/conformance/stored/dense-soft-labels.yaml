model:
- dense:
    units: 16
- leaky_relu
- dense:
    units: 6
loss: softmax_cross_entropy
optimizer:
  adam:
    lr: 0.01
    betas:
    - 0.8
    - 0.95
    weight_decay: 0.01
train:
  epochs: 2
  batch: 13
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

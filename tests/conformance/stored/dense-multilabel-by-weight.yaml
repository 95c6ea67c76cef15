model:
- dense:
    units: 12
- gelu
- dense:
    units: 4
loss:
  sigmoid_cross_entropy:
    normalize: weight
optimizer:
  adamw:
    lr: 0.01
    weight_decay: 0.1
train:
  epochs: 2
  batch: 15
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

model:
- dense:
    units: 19
- tanh
- dense:
    units: 3
loss: mse
optimizer:
  sgd:
    lr: 0.1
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

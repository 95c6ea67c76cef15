model:
- gru:
    units: 20
    layers: 2
    reset: before
- dense:
    units: 2
loss: mse
optimizer:
  sgd:
    lr: 0.5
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
    length: train_length.npy
  valid:
    input: valid_input.npy
    target: valid_target.npy
    length: valid_length.npy

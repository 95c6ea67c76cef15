model:
- dense:
    units: 5
- tanh
- dense:
    units: 2
loss: mse
train:
  epochs: 2
  batch: 8
  shuffle: false
  log_every: 1
  precision: fp32
  init: init.safetensors
optimizer:
  rmsprop:
    lr: 0.01
    alpha: 0.8
    eps: 0.001
    momentum: 0.3
    centered: true
    weight_decay: 0.05
data:
  train:
    input: train_input.npy
    target: train_target.npy
  valid:
    input: valid_input.npy
    target: valid_target.npy

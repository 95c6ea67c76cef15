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
  adadelta:
    lr: 0.7
    rho: 0.6
    eps: 0.0001
    weight_decay: 0.05
data:
  train:
    input: train_input.npy
    target: train_target.npy
  valid:
    input: valid_input.npy
    target: valid_target.npy

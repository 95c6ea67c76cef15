model:
- gru:
    units: 9
    reset: before
    update: new
    activation: sigmoid
    gate_activation: tanh
    output: last
- dense:
    units: 1
loss: mse
optimizer:
  sgd:
    lr: 0.01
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
  valid:
    input: valid_input.npy
    target: valid_target.npy

model:
- rnn:
    units: 14
    layers: 2
- dense:
    units: 2
loss: mse
optimizer:
  sgd:
    lr: 0.2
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
  valid:
    input: valid_input.npy
    target: valid_target.npy

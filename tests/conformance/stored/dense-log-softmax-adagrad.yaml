model:
- dense:
    units: 4
- log_softmax
loss: mse
optimizer:
  adagrad:
    lr: 0.05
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

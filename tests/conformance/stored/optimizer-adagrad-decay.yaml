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
  adagrad:
    lr: 0.1
    lr_decay: 0.2
    initial_accumulator_value: 0.05
    weight_decay: 0.05
data:
  train:
    input: train_input.npy
    target: train_target.npy
  valid:
    input: valid_input.npy
    target: valid_target.npy

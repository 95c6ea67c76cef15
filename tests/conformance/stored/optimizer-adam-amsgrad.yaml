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
  adam:
    lr: 0.02
    betas:
    - 0.9
    - 0.5
    amsgrad: true
data:
  train:
    input: train_input.npy
    target: train_target.npy
  valid:
    input: valid_input.npy
    target: valid_target.npy

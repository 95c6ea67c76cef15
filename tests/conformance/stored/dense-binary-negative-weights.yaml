model:
- dense:
    units: 33
- silu
- dense:
    units: 8
    bias: false
- sigmoid
- dense:
    units: 1
loss: sigmoid_cross_entropy
optimizer:
  sgd:
    lr: 0.2
    momentum: 0.9
    nesterov: true
    weight_decay: 0.01
train:
  epochs: 2
  batch: 32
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

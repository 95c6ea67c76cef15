model:
- dense:
    units: 24
- relu
- dense:
    units: 5
loss: softmax_cross_entropy
optimizer:
  sgd:
    lr: 1.0
train:
  epochs: 2
  batch: 32
  micro_batch: 5
  clip_norm: 0.05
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

model:
- dense:
    units: 10
- group_norm:
    groups: 2
- silu
- attention_pool
- dense:
    units: 3
loss: softmax_cross_entropy
optimizer:
  sgd:
    lr: 0.5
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
    length: train_length.npy
  valid:
    input: valid_input.npy
    target: valid_target.npy
    length: valid_length.npy

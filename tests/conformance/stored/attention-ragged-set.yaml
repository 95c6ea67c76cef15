model:
- dense:
    units: 32
- residual:
    body:
    - layer_norm
    - attention:
        heads: 4
- sequence_mean
- dense:
    units: 1
loss: sigmoid_cross_entropy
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
    weight: train_weight.npy
    length: train_length.npy
  valid:
    input: valid_input.npy
    target: valid_target.npy
    weight: valid_weight.npy
    length: valid_length.npy

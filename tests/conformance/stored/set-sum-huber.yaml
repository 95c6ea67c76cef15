model:
- dense:
    units: 9
- rms_norm
- gelu:
    exact: true
- sequence_sum
- dense:
    units: 2
loss:
  huber:
    delta: 0.4
optimizer:
  sgd:
    lr: 0.05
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

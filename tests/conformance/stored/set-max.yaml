model:
- dense:
    units: 10
- residual:
    body:
    - rms_norm:
        eps: 0.1
    - dense:
        units: 10
- rms_norm
- sequence_max
- dense:
    units: 3
loss: softmax_cross_entropy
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
    length: train_length.npy
  valid:
    input: valid_input.npy
    target: valid_target.npy
    length: valid_length.npy

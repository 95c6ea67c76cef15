model:
- patches:
    size:
    - 2
    - 3
    units: 8
- positions:
    steps: 4
- batch_norm
- residual:
    body:
    - layer_norm
    - attention:
        heads: 1
- sequence_mean
- dense:
    units: 3
loss: softmax_cross_entropy
optimizer:
  sgd:
    lr: 0.2
train:
  epochs: 2
  batch: 7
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

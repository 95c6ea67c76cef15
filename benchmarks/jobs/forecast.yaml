# The model of examples/forecast.
data:
  train:
    input: {random: normal, shape: [4096, 48, 3]}
    target: {random: normal, shape: [4096, 3]}
model:
  - conv1d: {channels: 32, kernel: 4, stride: 2}
  - relu
  - gru: {units: 64, output: last}
  - dense: {units: 3}
loss: mse
optimizer: {adamw: {lr: 1e-4}}
train: {batch: 128, steps: 1000}

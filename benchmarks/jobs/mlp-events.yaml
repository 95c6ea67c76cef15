# A narrow classifier of weighted events.
data:
  train:
    input: {random: normal, shape: [65536, 28]}
    target: {random: integers, below: 2, shape: [65536]}
    weight: {random: uniform, shape: [65536]}
model:
  - dense: {units: 128}
  - relu
  - dense: {units: 128}
  - relu
  - dense: {units: 128}
  - relu
  - dense: {units: 128}
  - relu
  - dense: {units: 128}
  - relu
  - dense: {units: 1}
loss: sigmoid_cross_entropy
optimizer: {adamw: {lr: 1e-4}}
train: {batch: 8192, steps: 1000}

# A wide classifier, bound by matrix products.
data:
  train:
    input: {random: normal, shape: [16384, 1024]}
    target: {random: integers, below: 2, shape: [16384]}
    weight: {random: uniform, shape: [16384]}
model:
  - dense: {units: 4096}
  - relu
  - dense: {units: 4096}
  - relu
  - dense: {units: 4096}
  - relu
  - dense: {units: 4096}
  - relu
  - dense: {units: 1}
loss: sigmoid_cross_entropy
optimizer: {adamw: {lr: 1e-4}}
train: {batch: 8192, steps: 1000}

# The shape of the small Penn Treebank word model.
data:
  train:
    input: {random: integers, below: 10000, shape: [320, 20]}
    target: {random: integers, below: 10000, shape: [320, 20]}
model:
  - embedding: {vocab: 10000, units: 200}
  - lstm: {units: 200, layers: 2}
  - dense: {units: 10000}
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 1e-4}}
train: {batch: 20, steps: 1000}

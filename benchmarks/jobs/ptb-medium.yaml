# The shape of the medium Penn Treebank word model.
data:
  train:
    input: {random: integers, below: 10000, shape: [320, 35]}
    target: {random: integers, below: 10000, shape: [320, 35]}
model:
  - embedding: {vocab: 10000, units: 650}
  - dropout: {rate: 0.5}
  - lstm: {units: 650, layers: 2, dropout: 0.5}
  - dropout: {rate: 0.5}
  - dense: {units: 10000}
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 1e-4}}
train: {batch: 20, steps: 1000}

# The shape of the large Penn Treebank word model.
data:
  train:
    input: {random: integers, below: 10000, shape: [320, 35]}
    target: {random: integers, below: 10000, shape: [320, 35]}
model:
  - embedding: {vocab: 10000, units: 1500}
  - dropout: {rate: 0.65}
  - lstm: {units: 1500, layers: 2, dropout: 0.65}
  - dropout: {rate: 0.65}
  - dense: {units: 10000}
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 1e-4}}
train: {batch: 20, steps: 1000}

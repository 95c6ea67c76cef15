# A character model of two GRU layers that reset before the product.
data:
  train:
    input: {random: integers, below: 256, shape: [1024, 256]}
    target: {random: integers, below: 256, shape: [1024, 256]}
model:
  - embedding: {vocab: 256, units: 128}
  - dropout: {rate: 0.1}
  - gru: {units: 512, layers: 2, dropout: 0.1, reset: before}
  - dropout: {rate: 0.1}
  - dense: {units: 256}
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 1e-4}}
train: {batch: 64, steps: 1000}

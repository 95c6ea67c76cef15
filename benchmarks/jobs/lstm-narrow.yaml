# A character model of two narrow LSTM layers, in large batches.
data:
  train:
    input: {random: integers, below: 256, shape: [4096, 128]}
    target: {random: integers, below: 256, shape: [4096, 128]}
model:
  - embedding: {vocab: 256, units: 64}
  - dropout: {rate: 0.1}
  - lstm: {units: 128, layers: 2, dropout: 0.1}
  - dropout: {rate: 0.1}
  - dense: {units: 256}
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 1e-4}}
train: {batch: 256, steps: 1000}

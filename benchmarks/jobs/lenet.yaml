# A small convolutional network on 28 x 28 images.
data:
  train:
    input: {random: normal, shape: [4096, 1, 28, 28]}
    target: {random: integers, below: 10, shape: [4096]}
model:
  - conv2d: {channels: 32, kernel: 5}
  - relu
  - max_pool: {kernel: 2}
  - conv2d: {channels: 64, kernel: 5}
  - relu
  - max_pool: {kernel: 2}
  - flatten
  - dense: {units: 512}
  - relu
  - dropout: {rate: 0.5}
  - dense: {units: 10}
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 1e-4}}
train: {batch: 512, steps: 1000}

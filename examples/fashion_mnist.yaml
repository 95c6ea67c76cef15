# Fashion-MNIST (Zalando Research), from the Debian and Ubuntu package dataset-fashion-mnist.
data:
  train:
    input: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    target: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  valid:
    input: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    target: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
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
optimizer: {adamw: {lr: 3e-3}}
schedule: cosine
train: {batch: 512, epochs: 15}

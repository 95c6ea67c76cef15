# A small vision transformer on Fashion-MNIST, from the Debian and Ubuntu package dataset-fashion-mnist.
data:
  train:
    input: /usr/share/datasets/fashion-mnist/train-images-idx3-ubyte.gz
    target: /usr/share/datasets/fashion-mnist/train-labels-idx1-ubyte.gz
  valid:
    input: /usr/share/datasets/fashion-mnist/t10k-images-idx3-ubyte.gz
    target: /usr/share/datasets/fashion-mnist/t10k-labels-idx1-ubyte.gz
  standardize: true
  augment: [flip, mixup: {alpha: 0.2}, cutmix: {alpha: 0.2}]
model:
  - patches: {size: 7, units: 64}
  - positions: {steps: 16}
  - repeat:
      times: 4
      body:
        - residual: {body: [layer_norm, attention: {heads: 4}]}
        - residual: {body: [layer_norm, dense: {units: 128}, gelu: {exact: true}, dense: {units: 64}]}
  - layer_norm
  - sequence_mean
  - dense: {units: 10}
loss: softmax_cross_entropy
optimizer: {adamw: {lr: 3e-3}}
schedule: {cosine: {warmup: 100}}
train: {batch: 256, epochs: 10}

data: {train: {file: ../input.npz, input: x, target: y}, missing: error, negative_weights: keep, balance: false, shape: [8, 8, 3], standardize: false, fitted: {examples: 4, pixels: true, features: [x]}}
model: [{conv2d: {channels: 2, kernel: 1, stride: 1, padding: 0, dilation: 1, groups: 1, bias: true}}]
loss:
  softmax_cross_entropy:
    normalize: count
optimizer: {sgd: {lr: 0.5, weight_decay: 0, momentum: 0, dampening: 0, nesterov: false}}
train: {batch: 4, epochs: 3, seed: 0, shuffle: true, precision: auto, recompute: false, log_every: 50, overlap: true, shard_optimizer: false, bf16_gradients: false, touched_rows: true, spare_multiprocessors: 16, stream_data: false, timeout: 600}
schedule:
  constant:
    warmup: 0

data: {train: {folder: ../input}, standardize: true, missing: error, negative_weights: keep, balance: false, shape: [3, 2, 2], fitted: {examples: 4, pixels: true, classes: [a, b], mean: [0.46715688990661874, 0.4693627786473371, 0.39656865276629105], deviation: [0.28385317694690193, 0.2851904161400157, 0.2234213614660319]}}
model: [flatten, {dense: {units: 1, bias: true}}]
loss:
  sigmoid_cross_entropy:
    normalize: count
optimizer: {sgd: {lr: 0.5, weight_decay: 0, momentum: 0, dampening: 0, nesterov: false}}
train: {batch: 4, epochs: 3, seed: 0, shuffle: true, precision: auto, recompute: false, log_every: 50, overlap: true, shard_optimizer: false, bf16_gradients: false, touched_rows: true, spare_multiprocessors: 16, stream_data: false, timeout: 600}
schedule:
  constant:
    warmup: 0

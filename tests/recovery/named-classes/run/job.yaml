data: {train: {file: ../t.csv, target: y}, missing: error, negative_weights: keep, balance: false, shape: [2], standardize: true, fitted: {examples: 9, header: true, columns: [größ, x, y], features: [größ, x], classes: [aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaÃ©z, plain, sÃ¼ÃŸ], mean: [4, 1.3333333333333333], deviation: [2.5819888974716116, 1.1547005383792517]}}
model: [{dense: {units: 3, bias: true}}]
loss:
  softmax_cross_entropy:
    normalize: count
optimizer: {sgd: {lr: 0.1, weight_decay: 0, momentum: 0, dampening: 0, nesterov: false}}
train: {batch: 4, epochs: 1, seed: 0, shuffle: true, precision: auto, recompute: false, log_every: 50, overlap: true, shard_optimizer: false, bf16_gradients: false, touched_rows: true, spare_multiprocessors: 16, stream_data: false, timeout: 600}
schedule:
  constant:
    warmup: 0

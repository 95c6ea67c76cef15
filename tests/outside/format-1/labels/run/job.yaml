data: {train: {file: ../*.csv, target: label}, valid: ../other.csv, balance: true, missing: error, negative_weights: keep, shape: [1], standardize: true, fitted: {examples: 16, header: true, columns: [x, label], features: [x], classes: [NA, Signal, other, signal], mean: [0.019375000149011612], deviation: [0.674958041229345]}}
model: [{dense: {units: 4, bias: true}}]
loss:
  softmax_cross_entropy:
    normalize: count
optimizer: {sgd: {lr: 0.5, weight_decay: 0, momentum: 0, dampening: 0, nesterov: false}}
train: {batch: 8, epochs: 3, seed: 0, shuffle: true, precision: auto, recompute: false, log_every: 50, overlap: true, shard_optimizer: false, bf16_gradients: false, touched_rows: true, spare_multiprocessors: 16, stream_data: false, timeout: 600}
schedule:
  constant:
    warmup: 0

data: {train: {file: ../input.csv, target: price, weight: w}, valid: 0.25, missing: error, negative_weights: keep, balance: false, shape: [1], standardize: true, fitted: {examples: 12, header: true, columns: [x, w, price], features: [x], mean: [-0.19111111015081406], deviation: [0.6259294281849823]}}
model: [{dense: {units: 1, bias: true}}]
loss:
  mse:
    normalize: count
optimizer: {adam: {lr: 9, weight_decay: 0, eps: 1e-08, betas: [0.9, 0.999], amsgrad: false}}
train: {batch: 9, epochs: 3, early_stop: {patience: 9, metric: valid_loss}, seed: 0, shuffle: true, precision: auto, recompute: false, log_every: 50, overlap: true, shard_optimizer: false, bf16_gradients: false, touched_rows: true, spare_multiprocessors: 16, stream_data: false, timeout: 600}
schedule:
  constant:
    warmup: 0
